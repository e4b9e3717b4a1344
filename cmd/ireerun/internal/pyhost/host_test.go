package pyhost

import (
	"errors"
	"io"
	"testing"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/pyhost/lane"
	"github.com/ireerun/ireerun/core"
)

// The rest of this package, and lane, are tested from the other side, in python/tests.
func TestAPackageOfAnotherProtocolIsRefused(t *testing.T) {
	if err := Serve(t.Context(), lane.Protocol+1, nil, io.Discard); !errors.Is(err, core.ErrIncompatible) {
		t.Errorf("got %v", err)
	}
}
