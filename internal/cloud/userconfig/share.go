package userconfig

import (
	"cmp"

	"github.com/phasegate/phasegate/framework/report"
)

// Sharing gives a job's scripts the run's cluster where they look for it.
type Sharing struct {
	// Runs is the run's own kubeconfig.
	Runs string
	// Earlier is the file that this run has added the cluster to before, and Asked the one that the user named. Either may be empty.
	Earlier, Asked string
	// ByDefault takes kubectl's own file when none is named, unless that is in use.
	ByDefault bool
	// Remember stores the file that the teardown must take the cluster out of. Empty means none.
	Remember func(path string) error
}

// Share only warns of a failure, unless the user asked for the file.
func (s Sharing) Share(events report.Sink) error {
	path := cmp.Or(s.Earlier, s.Asked)
	if path == "" && s.ByDefault {
		if path = unused(); path == "" {
			events.Notef("kubectl's own kubeconfig is in use, so this cluster is only in %s; to add it, give --kubeconfig", s.Runs)
		}
	}
	if path == "" || path == s.Runs {
		return nil
	}
	if err := s.Remember(path); err != nil {
		return err
	}
	err := Add(path, s.Runs)
	if err == nil || s.Asked != "" {
		return err
	}
	events.Warnf("the cluster is only in %s: %v", s.Runs, err)
	return s.Remember("")
}
