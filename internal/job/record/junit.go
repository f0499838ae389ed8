package record

import (
	"encoding/xml"
	"slices"
	"strconv"
	"strings"

	"github.com/phasegate/phasegate/internal/base/text"
)

// Case is one JUnit test case.
type Case struct {
	Class, Name string
	Outcome
	Output string
}

// go-junit-report has no properties on a case, which is where TestGrid looks for its metrics.
type (
	junitSuite struct {
		XMLName  xml.Name    `xml:"testsuite"`
		Name     string      `xml:"name,attr"`
		Tests    int         `xml:"tests,attr"`
		Failures int         `xml:"failures,attr"`
		Skipped  int         `xml:"skipped,attr"`
		Time     string      `xml:"time,attr"`
		Cases    []junitCase `xml:"testcase"`
	}
	junitCase struct {
		Name       string          `xml:"name,attr"`
		Class      string          `xml:"classname,attr"`
		Time       string          `xml:"time,attr"`
		Properties []junitProperty `xml:"properties>property"`
		Failure    *junitMessage   `xml:"failure"`
		Skipped    *junitMessage   `xml:"skipped"`
		Output     string          `xml:"system-out,omitempty"`
	}
	junitProperty struct {
		Name  string `xml:"name,attr"`
		Value string `xml:"value,attr"`
	}
	junitMessage struct {
		Summary string `xml:"message,attr"`
		Text    string `xml:",chardata"`
	}
)

// JUnit encodes a suite. A case that is still running fails, since the file may be the last one written.
func JUnit(name string, seconds float64, cases []Case) ([]byte, error) {
	format := func(seconds float64) string { return strconv.FormatFloat(seconds, 'f', 3, 64) }
	suite := junitSuite{Name: name, Tests: len(cases), Time: format(seconds)}
	for _, c := range cases {
		encoded := junitCase{
			Name: text.Printable(c.Name), Class: c.Class, Time: format(c.Seconds), Output: text.Printable(c.Output),
			Properties: []junitProperty{{"seconds", format(c.Seconds)}},
		}
		if c.Status == Running {
			c.Error = "it had not finished when this report was last written"
		}
		c.Error = text.Cut(c.Error)
		summary := summaryOf(text.Printable(c.Error))
		switch message := (&junitMessage{Summary: summary, Text: text.Printable(c.Error)}); c.Status {
		case Failed, Running:
			encoded.Failure = message
			suite.Failures++
		case Skipped:
			encoded.Skipped = message
			suite.Skipped++
		case Passed:
		}
		suite.Cases = append(suite.Cases, encoded)
	}
	body, err := xml.MarshalIndent(suite, "", "  ")
	return []byte(xml.Header + string(body) + "\n"), err
}

// summaryOf is the first line. If that only introduces a list, as a gate's does, the first item goes before it.
func summaryOf(message string) string {
	first, rest, _ := strings.Cut(message, "\n")
	item, _, _ := strings.Cut(rest, "\n")
	if headline, introduces := strings.CutSuffix(first, ":"); introduces && item != "" {
		return strings.TrimSpace(item) + "; " + headline
	}
	return first
}

// ParseJUnit returns the cases of a file that JUnit wrote, or none if it is some other file.
func ParseJUnit(encoded []byte) []Case {
	var suite junitSuite
	if xml.Unmarshal(encoded, &suite) != nil {
		return nil
	}
	var cases []Case
	for _, c := range suite.Cases {
		parsed := Case{Class: c.Class, Name: c.Name, Output: c.Output, Outcome: Outcome{Status: Passed}}
		parsed.Seconds, _ = strconv.ParseFloat(c.Time, 64) // a case with no time took none
		if c.Failure != nil {
			parsed.Status, parsed.Error = Failed, c.Failure.Text
		} else if c.Skipped != nil {
			parsed.Status, parsed.Error = Skipped, c.Skipped.Text
		}
		cases = append(cases, parsed)
	}
	return cases
}

// JUnit has a case for each phase, each check (PHASE/CHECK) and each boundary test (PHASE/FEATURE).
func (r *Report) JUnit() ([]byte, error) {
	cases := append(checkCases("", r.Checks), r.Exploration.cases()...)
	for _, phase := range r.Phases {
		cases = append(cases, Case{Class: "phase", Name: phase.Name, Outcome: phase.Outcome})
		cases = append(cases, checkCases(phase.Name+"/gate/", phase.Checks)...)
		for _, feature := range phase.Features {
			cases = append(cases, Case{Class: "readiness", Name: phase.Name + "/" + feature.Name, Outcome: feature.Outcome})
		}
	}
	if r.Status == Failed && !slices.ContainsFunc(cases, func(c Case) bool { return c.Status == Failed }) {
		cases = append(cases, Case{Class: "phasegate", Name: "command", Outcome: r.Outcome})
	}
	return JUnit("phasegate", r.Seconds, cases)
}

func checkCases(prefix string, checks []Check) []Case {
	var cases []Case
	for _, check := range checks {
		added := Case{Class: "check", Name: prefix + check.Name, Outcome: Outcome{Status: Passed, Seconds: check.Seconds}}
		switch {
		case check.Passed():
			added.Output = strings.Join(append([]string{string(check.Proof) + " proof: " + check.Reason}, check.Evidence...), "\n")
		case check.Refused:
			added.Status, added.Error = Failed, "only "+string(check.Proof)+" proof: "+check.Reason
		default:
			added.Status, added.Error = Failed, check.Reason+"\nexpected "+check.Expected
		}
		cases = append(cases, added)
	}
	// One cause is one failure, in the case of the check that is nearest to it.
	for _, group := range causesOf(checks) {
		nearest := group.Checks[0]
		if !nearest.IsCause() {
			cases[nearest.Index].Error = group.Cause + "\nexpected " + checks[nearest.Index].Expected
		}
		for _, line := range group.Blocked() {
			cases[nearest.Index].Error += "\n" + line
		}
		for _, blocked := range group.Checks[1:] {
			cases[blocked.Index].Status = Skipped
			cases[blocked.Index].Error = "blocked by " + group.Cause
		}
	}
	return cases
}
