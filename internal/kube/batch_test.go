package kube

import (
	"context"
	"strings"
	"testing"
	"time"
)

func TestARunIsSharedOnlyWithThoseWhoAskedBeforeItBegan(t *testing.T) {
	runs := 0
	batcher := NewBatcher(t.Context(), func(context.Context, []struct{}) (int, error) {
		runs++
		return runs, nil
	})
	before := time.Now()
	first, _ := batcher.Since(t.Context(), before)
	again, _ := batcher.Since(t.Context(), before)
	later, _ := batcher.Since(t.Context(), time.Now())
	if first != 1 || again != 1 || later != 2 {
		t.Errorf("the callers got runs %d, %d and %d", first, again, later)
	}
}

func TestAPanicInASharedOrEarlyReadIsItsError(t *testing.T) {
	_, early := Ahead(func() (int, error) { panic("out of nodes") })()
	_, batched := NewBatcher(t.Context(), func(context.Context, []int) (int, error) { panic("out of nodes") }).Do(t.Context(), 1)
	for _, err := range []error{early, batched} {
		if err == nil || !strings.Contains(err.Error(), "out of nodes") {
			t.Errorf("got %v", err)
		}
	}
}
