package explore

import (
	"context"
	"slices"

	"github.com/phasegate/phasegate/internal/explore/window"
	"github.com/phasegate/phasegate/internal/job/record"
)

// search gives each window a verdict. It holds them all at once, and narrows down only after a failure.
func (e *explorer) search(ctx context.Context, windows []window.ID) error {
	for len(windows) > 0 {
		tried, err := e.try(ctx, windows)
		if err != nil {
			return err
		}
		switch {
		case tried.passed():
			err = e.judgePass(ctx, tried, windows)
		case len(windows) == 1:
			err = e.judgeLoss(ctx, tried, windows[0])
		default:
			err = e.search(ctx, suspects(tried, windows))
			e.fold(tried, windows)
		}
		if err != nil {
			return err
		}
		windows = e.unjudged(windows)
	}
	return nil
}

func (e *explorer) unjudged(windows []window.ID) []window.ID {
	return slices.DeleteFunc(slices.Clone(windows), func(id window.ID) bool { return e.verdicts[id] != verdict{} })
}

// judgePass leaves for another trial the windows that an earlier one kept from being tested.
func (e *explorer) judgePass(ctx context.Context, tried *trial, held []window.ID) error {
	const neverShown = "its symptom did not show, so it was not tested"
	isHeld := func(id window.ID) bool { return slices.Contains(held, id) }
	for _, id := range held {
		switch w := tried.Window(id); {
		case w == nil && len(held) > 1, w != nil && (w.Masked || !w.Shown) && slices.ContainsFunc(w.Needs, isHeld):
		case w == nil || !w.Shown:
			e.verdicts[id] = verdict{record.Unopened, neverShown}
		case w.Waited:
			e.verdicts[id] = verdict{record.Waited, "the command waited for it"}
		default:
			e.verdicts[id] = verdict{record.Unneeded, "the command passed without waiting for it"}
		}
	}
	if len(e.unjudged(held)) == len(held) {
		return e.search(ctx, held[:len(held)/2])
	}
	return nil
}

// suspects returns some but not all of the windows of a failed trial, those likeliest to be its cause.
func suspects(tried *trial, held []window.ID) []window.ID {
	signs := []func(*window.Report) bool{
		func(w *window.Report) bool { return w.Harmed != nil },
		func(w *window.Report) bool { return w.Spoiled != nil },
		func(w *window.Report) bool { return w.Missed != nil },
		func(w *window.Report) bool { return w.Looked != nil },
	}
	for _, sign := range signs {
		marked := slices.DeleteFunc(slices.Clone(tried.Windows), func(w *window.Report) bool { return !w.Held || !sign(w) })
		if last := lastOf(marked); len(last) > 0 {
			return fewerThan(held, last)
		}
	}
	open := slices.DeleteFunc(slices.Clone(held), func(id window.ID) bool { return tried.Window(id) == nil || tried.Window(id).Waited })
	return fewerThan(held, open)
}

func fewerThan(held, some []window.ID) []window.ID {
	if len(some) == 0 || len(some) == len(held) {
		return held[:len(held)/2]
	}
	return some
}

// lastOf leaves out the windows that another one needs, since to wait for that one would close them too.
func lastOf(marked []*window.Report) (last []window.ID) {
	for i, w := range marked {
		needed := false
		for j, other := range marked {
			// Of two that need each other, the later one stands for both.
			needed = needed || slices.Contains(other.Needs, w.ID) && (j > i || !slices.Contains(w.Needs, other.ID))
		}
		if !needed {
			last = append(last, w.ID)
		}
	}
	return last
}

// fold gives each lost window's finding the windows that its fix closes too, and that the trial had not got past by itself.
func (e *explorer) fold(tried *trial, held []window.ID) {
	for _, found := range e.findings {
		lost := tried.Window(found.id)
		if lost == nil || !slices.Contains(held, found.id) {
			continue
		}
		for _, id := range e.unjudged(lost.Needs) {
			needed := tried.Window(id)
			// A read that came before the lost request would not be mended by a line that follows it.
			readApart := needed.Looked != nil && needed.Looked != lost.Looked && id.Kind != window.CRD
			if needed.Held && !needed.Waited && !readApart {
				e.foldInto(found, id)
			}
		}
	}
}

func (e *explorer) foldInto(found *finding, id window.ID) {
	found.Also = append(found.Also, id.String())
	e.verdicts[id] = verdict{record.Folded, "the fix for " + found.Window + " closes it too"}
}
