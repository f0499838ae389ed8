package report

import (
	"fmt"

	"github.com/phasegate/phasegate/framework/gate"
)

// Proofs counts checks by what they showed.
type Proofs struct {
	Full      int `json:"full"`
	Partial   int `json:"partial"`
	Simulated int `json:"simulated"`
	NotReady  int `json:"notReady"`
}

// ProofsOf counts results.
func ProofsOf(results []gate.Result) Proofs {
	var proofs Proofs
	for _, result := range results {
		proofs.Add(result.Observation)
	}
	return proofs
}

// Add counts one more observation.
func (p *Proofs) Add(observation gate.Observation) {
	switch {
	case observation.State != gate.Holds:
		p.NotReady++
	case observation.Proof == gate.Full:
		p.Full++
	case observation.Proof == gate.Simulated:
		p.Simulated++
	default:
		p.Partial++
	}
}

func (p Proofs) String() string {
	counts := fmt.Sprintf("%d full, %d partial, %d simulated", p.Full, p.Partial, p.Simulated)
	if p.NotReady > 0 {
		return fmt.Sprintf("%d not ready, %s", p.NotReady, counts)
	}
	return counts
}
