package eks

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

// paced makes an observer of a question to AWS. A gate polls several times a
// second, which would get an account throttled, so an answer is used for a while.
func (p *Provider) paced(
	ask func(context.Context, *eksaccount.Account) (gate.Observation, error),
) func(context.Context, *gate.View) gate.Observation {
	var mu sync.Mutex
	var last gate.Observation
	var began, due time.Time
	return func(ctx context.Context, _ *gate.View) gate.Observation {
		mu.Lock()
		defer mu.Unlock()
		if began.IsZero() {
			began = time.Now()
		} else if time.Now().Before(due) {
			return last
		}
		account, err := p.connect(ctx)
		if err == nil {
			last, err = ask(ctx, account)
		}
		if err != nil {
			last = gate.Unable(errors.New(eksaccount.Reason(err)))
			last.Denied = eksaccount.IsDenied(err) || eksaccount.HasCode(err, "ExpiredTokenException")
		}
		due = time.Now().Add(eksaccount.Interval(began))
		return last
	}
}
