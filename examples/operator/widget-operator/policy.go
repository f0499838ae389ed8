package main

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const largestSize = 10

// policy is both admission webhooks.
type policy struct{}

func (policy) Default(_ context.Context, widget *Widget) error {
	if widget.Spec.Colour == "" {
		widget.Spec.Colour = "green"
	}
	return nil
}

func (policy) ValidateCreate(_ context.Context, widget *Widget) (admission.Warnings, error) {
	if size := widget.Spec.Size; size < 1 || size > largestSize {
		return nil, fmt.Errorf("size must be from 1 to %d, not %d", largestSize, size)
	}
	return nil, nil
}

func (p policy) ValidateUpdate(ctx context.Context, _, widget *Widget) (admission.Warnings, error) {
	return p.ValidateCreate(ctx, widget)
}

func (policy) ValidateDelete(context.Context, *Widget) (admission.Warnings, error) { return nil, nil }
