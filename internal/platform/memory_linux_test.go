//go:build !ireerun_portable

package platform

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
)

func TestConstantHoldsItsDataAndCannotChange(t *testing.T) {
	for _, size := range []int{0, 1, fillStep, 2*fillStep + 7} {
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		file, err := CreateConstant(t.Context(), data)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<30)); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%d bytes came back as %d others, with error %v", size, len(got), err)
		}
		if _, err := file.WriteAt([]byte{1}, 0); err == nil {
			t.Errorf("a constant of %d bytes could be written", size)
		}
		file.Close()
	}
}

// endsAtSecondLook is a context that is alive only the first time that it is asked.
type endsAtSecondLook struct {
	context.Context
	looks int
}

func (c *endsAtSecondLook) Err() error {
	c.looks++
	if c.looks > 1 {
		return context.Canceled
	}
	return nil
}

func TestCopyingAConstantEndsMidwayWithItsContext(t *testing.T) {
	_, err := CreateConstant(&endsAtSecondLook{Context: t.Context()}, make([]byte, 2*fillStep))
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}
