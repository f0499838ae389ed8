package record

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/phasegate/phasegate/internal/base/console"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/base/text"
)

// TellGitHub writes a job summary and error annotations when we run in a GitHub workflow, and otherwise does nothing.
func TellGitHub(r *Report) error {
	path := os.Getenv("GITHUB_STEP_SUMMARY")
	if os.Getenv("GITHUB_ACTIONS") != "true" || path == "" {
		return nil
	}
	_, _ = fmt.Fprint(console.Stderr, r.Annotations()) // stdout may be JSON
	// Several commands may share one step's summary, and GitHub drops all of it if it is too long.
	room := gitHubsLimit
	if info, err := os.Stat(path); err == nil {
		room -= int(info.Size())
	}
	return files.AppendOutput(path, fitted(r.Markdown(), min(room, longestSummary)))
}

// The sizes of job summaries, in bytes.
const (
	gitHubsLimit   = 1 << 20
	longestSummary = gitHubsLimit / 8
)

// fitted drops a page's last lines, or all of it if there is no room to say so.
func fitted(page string, room int) string {
	const notice = "\nThe rest is left out, for GitHub's limit on the size of a summary.\n\n"
	switch {
	case len(page) <= room:
		return page
	case room < len(notice):
		return ""
	}
	return page[:strings.LastIndexByte(page[:room-len(notice)], '\n')+1] + notice
}

var (
	commandData     = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	commandProperty = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
)

// Annotations are workflow commands for what failed, at most the ten that GitHub shows.
func (r *Report) Annotations() string {
	var commands strings.Builder
	annotate := func(title, message string) {
		title = commandProperty.Replace(text.Line(title))
		fmt.Fprintf(&commands, "::error title=%s::%s\n", title, commandData.Replace(text.Lines(message)))
	}
	failed := causesOf(r.allChecks())
	for _, group := range failed[:min(len(failed), 10)] {
		lead := group.Cause
		if nearest := group.Checks[0]; nearest.IsCause() {
			lead = nearest.Reason
		}
		annotate(group.Checks[0].Name, strings.Join(append([]string{lead}, group.Blocked()...), "\n"))
	}
	findings := r.Exploration.findings()
	for _, finding := range findings[:min(len(findings), 10)] {
		annotate(finding.Window, finding.String())
	}
	if len(failed)+len(findings) == 0 && r.Status == Failed {
		annotate("phasegate", r.Error)
	}
	return commands.String()
}

var markdownSyntax = regexp.MustCompile("[!-/:-@\\[-`{-~]")

// markdownText escapes every ASCII punctuation mark, which is all that Markdown gives a meaning to.
func markdownText(raw string) string { return markdownSyntax.ReplaceAllString(text.Line(raw), `\$0`) }

// Markdown is a summary that starts with what failed.
func (r *Report) Markdown() string {
	var page strings.Builder
	fmt.Fprintf(&page, "### phasegate %s\n\n%s, in %.1f s\n\n", r.Status, r.Counts(), r.Seconds)
	if r.Error != "" {
		fmt.Fprintf(&page, "> %s\n\n", markdownText(r.Error))
	}
	page.WriteString(r.Exploration.markdown())
	if len(r.Phases) > 0 {
		page.WriteString("| Phase | Result | Seconds |\n| --- | --- | ---: |\n")
		for _, phase := range r.Phases {
			fmt.Fprintf(&page, "| %s | %s | %.1f |\n", markdownText(phase.Name), phase.Status, phase.Seconds)
		}
		page.WriteString("\n")
	}
	header := "| Check | Result | Reason |\n| --- | --- | --- |\n"
	row := func(check Check, reason string) {
		fmt.Fprintf(&page, "%s| %s | %s | %s |\n", header, markdownText(check.Name), check.Verdict(), markdownText(reason))
		header = ""
	}
	all := r.allChecks()
	for _, group := range causesOf(all) {
		row(all[group.Checks[0].Index], group.Checks[0].Reason)
		for _, blocked := range group.Checks[1:] {
			row(all[blocked.Index], "blocked by the same cause")
		}
	}
	for _, check := range all {
		if check.Passed() && check.Proof == "partial" {
			row(check, check.Reason)
		}
	}
	return page.String() + "\n"
}
