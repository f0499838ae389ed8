package eksaccount

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/cloud/janitor"
)

// Runs is a janitor.Finder.
func (a *Account) Runs(ctx context.Context) ([]janitor.Run, error) {
	var errs []error
	tagsByRun := map[string][]Tags{}
	for _, k := range kinds {
		if !k.tagged {
			continue
		}
		found, err := k.list(&footprint{Account: a}, ctx)
		if err != nil && !k.excuses(err) {
			errs = append(errs, fmt.Errorf("listing %ss: %w", k.name, err))
		}
		for _, r := range found {
			tagsByRun[r.tags[RunTag]] = append(tagsByRun[r.tags[RunTag]], r.tags)
		}
	}
	var runs []janitor.Run
	for _, id := range slices.Sorted(maps.Keys(tagsByRun)) {
		resources, err := a.resourcesOf(ctx, id)
		errs = append(errs, err)
		runs = append(runs, janitor.Run{
			ID: id, Owner: tagsByRun[id][0][OwnerTag], Expires: lastExpiry(tagsByRun[id]), Resources: resources,
			Delete: func(ctx context.Context, events report.Sink) error { return Teardown{Run: id}.Delete(ctx, a, events) },
		})
	}
	return runs, errors.Join(errs...)
}

// lastExpiry lets a person keep a run by retagging any one of its resources. It is zero if one cannot be read.
func lastExpiry(all []Tags) (last time.Time) {
	for _, tags := range all {
		expires, err := time.Parse(time.RFC3339, tags[ExpiresTag])
		if err != nil {
			return time.Time{}
		} else if expires.After(last) {
			last = expires
		}
	}
	return last
}

func (a *Account) resourcesOf(ctx context.Context, run string) (names []string, err error) {
	f, err := a.footprintOf(ctx, run)
	for _, k := range kinds {
		if k.early {
			continue
		}
		found, listErr := k.list(f, ctx)
		if listErr != nil && !k.excuses(listErr) {
			err = errors.Join(err, fmt.Errorf("listing the %ss of run %s: %w", k.name, run, listErr))
		}
		for _, r := range found {
			names = append(names, k.name+" "+r.id)
		}
	}
	return names, err
}
