package job

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/boskos"
	"github.com/phasegate/phasegate/internal/testkit"
)

// The sample is what a release wrote, so it never changes. A new format gets a new one.
func TestALeaseOfVersion1Opens(t *testing.T) {
	saved, err := leaseFormat.Open((&Job{options: Options{RunDir: "testdata/v1"}}).leaseFile())
	if err != nil {
		t.Fatal(err)
	}
	want := boskos.Lease{
		Client: boskos.Client{Location: "boskos.example.test", Owner: "ci-kubetest2"},
		Name:   "account-1", UserData: map[string]string{"access-key-id": "sample"},
	}
	if got := saved.Get(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// stuck is a provider that cannot be taken down.
type stuck struct{ phase.Provider }

func (stuck) Down(context.Context, report.Sink) error { return errors.New("a subnet stays") }

func TestAFailedDownEndsTheRunOnlyOnceBoskosHasItsAccountBack(t *testing.T) {
	for code, ends := range map[int]bool{http.StatusOK: true, http.StatusBadRequest: false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }))
		defer server.Close()
		dir := t.TempDir()
		j := &Job{
			options: Options{RunDir: dir}, provider: stuck{}, journal: &journal{dir: dir},
			lease: &lease{Lease: boskos.Lease{Client: boskos.Client{Location: server.URL}, Name: "account-1"}, stop: func() {}},
		}
		testkit.Must(t, j.journal.Save(nil))
		err := fmt.Sprint(j.Down(t.Context()))
		testkit.Contains(t, err, "a subnet stays")
		if hasJournal(dir) == ends || strings.Contains(err, "Boskos wipes") != ends {
			t.Errorf("after a release that got %d: %s", code, err)
		}
	}
}
