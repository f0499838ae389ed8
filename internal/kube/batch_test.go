package kube

import (
	"context"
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
