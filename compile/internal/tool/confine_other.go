//go:build !unix

package tool

import (
	"context"
	"errors"
	"os/exec"
)

func confine(context.Context, []string, int64) (*exec.Cmd, func(), error) {
	return nil, nil, errors.New("ireerun cannot yet run the compiler under its limits on this system")
}
