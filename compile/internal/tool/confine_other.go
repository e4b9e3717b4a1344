//go:build !unix && !windows

package tool

import (
	"context"
	"errors"
)

func confine(context.Context, []string, int64) (*confined, error) {
	return nil, errors.New("ireerun cannot yet run the compiler under its limits on this system")
}
