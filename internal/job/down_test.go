package job

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/cloud/boskos"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// teardown is a provider that has only a Down.
type teardown struct {
	phase.Provider
	down func() error
}

func (p teardown) Down(context.Context, report.Sink) error { return p.down() }

func jobWithDown(t *testing.T, down func() error) *Job {
	j, err := newJob(Options{RunDir: t.TempDir()})
	testkit.Must(t, err)
	j.provider = teardown{down: down}
	testkit.Must(t, j.start())
	return j
}

func jobThatIsUp(t *testing.T, down func() error) *Job {
	j := jobWithDown(t, down)
	j.dir.journal.Provider = "test"
	testkit.Must(t, j.dir.journal.Save(phase.Progress{phase.ControlPlane: {Done: true}}))
	return j
}

func TestTheJournalAndTheLeaseStayUntilDownHasWorked(t *testing.T) {
	var releases, answer atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		releases.Add(1)
		w.WriteHeader(int(answer.Load()))
	}))
	defer server.Close()
	failure := errors.New("a subnet stays")
	j := jobThatIsUp(t, func() error { return failure })
	j.lease.resource = &boskos.Lease{Client: boskos.Client{Location: server.URL}, Name: "account-1"}
	leaves := func(journal bool, released int32) {
		t.Helper()
		if hasJournal(j.options.RunDir) != journal || releases.Load() != released {
			t.Fatalf("after %d releases, there is a journal: %t", releases.Load(), hasJournal(j.options.RunDir))
		}
	}

	answer.Store(http.StatusOK)
	err := j.Down(t.Context())
	leaves(true, 0)
	testkit.Contains(t, fmt.Sprint(err), "a subnet stays", "account-1 is not released")

	failure = nil
	answer.Store(http.StatusBadRequest)
	testkit.Contains(t, fmt.Sprint(j.Down(t.Context())), "releasing account-1")
	leaves(true, 1)

	answer.Store(http.StatusOK)
	testkit.Must(t, j.Down(t.Context()))
	leaves(false, 2)
}

// By then another run of the job may hold the resource, under the same owner.
func TestALostLeaseIsNotReleased(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("Boskos got %s", r.URL) }))
	defer server.Close()
	failure := errors.New("a subnet stays")
	j := jobThatIsUp(t, func() error { return failure })
	j.lease.resource = &boskos.Lease{Client: boskos.Client{Location: server.URL}, Name: "account-1"}
	j.lease.lose(boskos.ErrLost)
	testkit.Contains(t, fmt.Sprint(j.Down(t.Context())), "a subnet stays", "account-1 has been taken back")
	failure = nil
	testkit.Must(t, j.Down(t.Context()))
}

func TestNoPhaseIsDoneOnceATeardownHasBegun(t *testing.T) {
	var j *Job
	var during *journal
	j = jobThatIsUp(t, func() (err error) {
		during, err = readJournal(j.options.RunDir)
		return err
	})
	testkit.Must(t, j.Down(t.Context()))
	if entry, started := during.Phases[phase.ControlPlane]; entry.Done || !started {
		t.Errorf("a kill would have left %+v", during.Phases)
	}
}

func TestAJournalThatCannotBeWrittenDoesNotStopATeardown(t *testing.T) {
	j := jobThatIsUp(t, func() error { return errors.New("it ran") })
	path := journalPaths(j.options.RunDir)[0]
	testkit.Must(t, os.Remove(path))
	testkit.Write(t, filepath.Join(path, "in"), "the-way", "")
	testkit.Contains(t, fmt.Sprint(j.Down(t.Context())), "it ran")
}

// One would outrank the corrected flags of the next try.
func TestAFailedDownOfALostRunDirectoryWritesNoJournal(t *testing.T) {
	j := jobWithDown(t, func() error { return errors.New("the wrong region") })
	if j.Down(t.Context()) == nil || j.dir.hasJournal() {
		t.Error("it passed, or left a journal")
	}
}
