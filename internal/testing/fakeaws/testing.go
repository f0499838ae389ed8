package fakeaws

import (
	"context"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// sharedMoto lives as long as the test binary, because it takes seconds to start.
var sharedMoto = sync.OnceValues(func() (*Moto, error) {
	dir, err := os.MkdirTemp("", "phasegate-moto-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	return StartMoto(context.Background(), dir)
})

// motoTurn keeps parallel tests out of each other's inventories.
var motoTurn sync.Mutex

// Tested is an account for one test.
type Tested struct {
	*AWS
	t testing.TB
}

// ForTest starts an account, once any other test has finished with its own. It fills in the config's Moto and Dir.
func ForTest(t testing.TB, config Config) Tested {
	t.Helper()
	var err error
	config.Moto, err = sharedMoto()
	testkit.Must(t, err)
	motoTurn.Lock()
	t.Cleanup(motoTurn.Unlock)
	config.Dir = t.TempDir()
	account, err := Start(config)
	testkit.Must(t, err)
	t.Cleanup(func() {
		for _, err := range account.Close() {
			t.Errorf("the fake itself failed: %v", err)
		}
	})
	return Tested{account, t}
}

// Setenv points this process's SDK at the account, for the rest of the test.
func (a Tested) Setenv() {
	for _, variable := range a.Env() {
		name, value, _ := strings.Cut(variable, "=")
		a.t.Setenv(name, value)
	}
}

// Wipe empties moto, whose lists slow down with all that it has ever held. No run may be up.
func (a Tested) Wipe() {
	a.t.Helper()
	response, err := http.Post(a.config.Moto.URL+"/moto-api/reset", "", nil)
	testkit.Must(a.t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		a.t.Fatalf("moto was not reset: %s", response.Status)
	}
}

// List is Inventory.
func (a Tested) List() []string {
	a.t.Helper()
	inventory, err := a.Inventory(a.life)
	testkit.Must(a.t, err)
	return inventory
}

// IsAsItWas fails the test if anything has come or gone since the inventory was taken.
func (a Tested) IsAsItWas(before []string) {
	a.t.Helper()
	now := a.List()
	if leaked, lost := Without(now, before), Without(before, now); len(leaked)+len(lost) > 0 {
		a.t.Fatalf("the account has changed\nleaked: %q\nlost: %q", leaked, lost)
	}
}

// Count is how many times an action has been called.
func (a Tested) Count(action string) (count int) {
	for _, call := range a.Calls() {
		if call.Action == action {
			count++
		}
	}
	return count
}

// In returns the same account, for a subtest.
func (a Tested) In(t testing.TB) Tested { return Tested{a.AWS, t} }
