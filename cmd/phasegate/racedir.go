package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cli/providers"
	"github.com/phasegate/phasegate/internal/job"
	"github.com/phasegate/phasegate/internal/local/localcluster"
)

// A race run, or an exploration, holds the lock in its temporary folder for as long as it uses that.
const raceDirPrefix, raceDirLock = "phasegate-races-", "owner.lock"

func newRaceDir() (dir string, remove func(), err error) {
	dir, err = os.MkdirTemp("", raceDirPrefix)
	if err != nil {
		return "", nil, err
	}
	owner, err := files.TryLock(filepath.Join(dir, raceDirLock), "phasegate race run")
	if err != nil {
		removeIfEmptied(dir)
		return "", nil, err
	}
	return dir, func() { owner.Unlock(); removeIfEmptied(dir) }, nil
}

// removeAbandonedRaceDirs cleans up after this user's killed runs. Several commands may do so at once.
func removeAbandonedRaceDirs(ctx context.Context, events report.Sink) {
	entries, _ := os.ReadDir(os.TempDir()) // what cannot be listed cannot be removed
	for _, entry := range entries {
		dir := filepath.Join(os.TempDir(), entry.Name())
		if !strings.HasPrefix(entry.Name(), raceDirPrefix) || ctx.Err() != nil || !isAbandoned(dir) {
			continue
		}
		if err := takeDownRaceClusters(ctx, dir, events); err != nil {
			events.Warnf("%s, which an earlier race run left, stays: %v", dir, err)
		} else {
			removeIfEmptied(dir)
		}
	}
}

func isAbandoned(dir string) bool {
	if !isOwnFolder(dir) {
		return false
	}
	// A lock that names no holder has yet to be taken.
	lock := filepath.Join(dir, raceDirLock)
	if holder, _ := os.ReadFile(lock); len(holder) == 0 {
		return false
	}
	watch, err := files.WatchLock(lock)
	if err != nil {
		return false
	}
	defer watch.Close()
	_, held := watch.Holder()
	return !held
}

// takeDownRaceClusters takes a provider's cluster, the arms' local one, and those of a script, which have a folder each.
func takeDownRaceClusters(ctx context.Context, dir string, events report.Sink) error {
	opened, err := job.Reopen(job.Options{Providers: providers.All, RunDir: dir, Events: events})
	switch _, taken := errors.AsType[*files.HeldError](err); {
	case err == nil:
		events.Notef("cleaning up after an earlier race run")
		err = opened.Down(ctx)
		return errors.Join(err, opened.Close(err))
	case taken:
		return nil // by another command, which is doing the same
	case !errors.Is(err, job.ErrNothingThere):
		return err
	}
	err = localcluster.Dir(dir).Stop(ctx)
	entries, _ := os.ReadDir(dir) // another command may have removed it
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, localcluster.Dir(filepath.Join(dir, entry.Name())).Stop(ctx))
		}
	}
	return err
}
