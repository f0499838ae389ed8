package eks

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

// lagLimit is how long a call is retried while AWS says that something new does not exist.
const lagLimit = 3 * time.Minute

const unlisted = "it has been created, but is not listed yet"

// wanted is a resource to create unless it exists.
type wanted struct {
	kind, name string
	// find returns an empty id if there is none, and an error if there is one that is not ours.
	find   func(context.Context) (id string, err error)
	create func(context.Context) (id string, err error)
	// duplicable is for a call with no idempotency token or unique name. It must be made with noRetries.
	duplicable bool
	// mayVanish is for one that find stops seeing if it fails, so that its creation cannot wait for that.
	mayVanish bool
	// waitsForTurn is for a call that EKS refuses while the subject is busy with another.
	waitsForTurn bool
}

// firstOf is a find for a kind of which a run has one.
func firstOf[T any](s *session, list func(context.Context, string) ([]T, error), id func(T) *string) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		found, err := list(ctx, s.options.Run)
		if len(found) == 0 {
			return "", err
		}
		return *id(found[0]), nil
	}
}

// noRetries keeps the SDK from sending again a request that may have been carried out.
func noRetries(options *ec2.Options) { options.RetryMaxAttempts = 1 }

// ensure journals the creation before it asks for it, and never asks twice while the first may yet show up.
func (s *session) ensure(ctx context.Context, w wanted) (id string, err error) {
	key := keyOf(w.kind, w.name)
	began := time.Now()
	created := false
	note := func(id string) error {
		return s.journal.update(func(r *record) { r.Created[key] = creation{Kind: w.kind, ID: id, At: time.Now()} })
	}
	err = eksaccount.Await(ctx, s.events, key, func() (string, error) {
		earlier, attempted := s.journal.read().Created[key]
		id, err = w.find(ctx)
		if err != nil || id != "" && id == earlier.ID {
			return "", err
		} else if id != "" {
			return "", note(id)
		} else if created {
			return unlisted, nil
		} else if w.duplicable && time.Since(earlier.At) < s.settle {
			return "an earlier request may have created it, and AWS lists what is new only after a moment", nil
		}
		if err := note(""); err != nil {
			return "", err
		}
		id, err = w.create(ctx)
		if err == nil {
			s.events.Notef("created %s %s", w.kind, id)
			created = true
			if w.duplicable && !w.mayVanish {
				return unlisted, note(id) // only its tags can find it again, so they must be seen to
			}
			return "", note(id)
		}
		var noteErr error
		if eksaccount.WasRefused(err) && !eksaccount.IsTaken(err) && !attempted {
			noteErr = s.journal.update(func(r *record) { delete(r.Created, key) })
		} else {
			noteErr = note("") // the doubt dates from now
		}
		again := eksaccount.IsLag(err) || eksaccount.IsTaken(err) || w.duplicable && eksaccount.IsTransient(err) ||
			w.waitsForTurn && eksaccount.HasCode(err, "ResourceInUseException")
		if !again || noteErr != nil || time.Since(began) > lagLimit {
			return "", errors.Join(err, noteErr)
		}
		return eksaccount.Reason(err), nil
	})
	return id, err
}

// adjust makes a call that is safe to repeat, and waits out AWS's not having heard yet of what it refers to.
func (s *session) adjust(ctx context.Context, what string, call func() error) error {
	began := time.Now()
	return eksaccount.Await(ctx, s.events, what, func() (string, error) {
		err := call()
		if eksaccount.IsLag(err) && time.Since(began) < lagLimit {
			return eksaccount.Reason(err), nil
		}
		return "", err
	})
}

// claim returns the id of a resource that was found by name, if it is ours.
func (s *session) claim(id *string, tags eksaccount.Tags) (string, error) {
	if !s.Owns(s.options.Run, tags) {
		return "", fmt.Errorf("one of that name exists without the tags of run %s in %s, so it is left alone; choose another run id",
			s.options.Run, s.Region)
	}
	return *id, nil
}

func (s *session) tags() eksaccount.Tags { return s.journal.read().Tags }

// unless drops an error that says that the work is already done.
func unless(err error, codes ...string) error {
	if eksaccount.HasCode(err, codes...) {
		return nil
	}
	return err
}
