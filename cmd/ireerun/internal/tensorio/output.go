package tensorio

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/filename"
	"github.com/ireerun/ireerun/internal/hostvalue"
	"github.com/ireerun/ireerun/internal/status"
)

// CheckOutputs refuses --output values that [Write] would, so that a long call is not made in vain.
func CheckOutputs(specs []string, results int) error {
	if len(specs) != results {
		return status.Errorf(status.OutOfRange, "wrong output count: expected %d, given %d; an empty --output= drops a result",
			results, len(specs))
	}
	for i, spec := range specs {
		spec = unquote(spec)
		if spec != "" && spec != "-" && spec[0] != '@' && spec[0] != '+' {
			return status.Errorf(status.InvalidArgument,
				"output %d (%s): write @%[2]s to save to that file, +%[2]s to append, or - to print", i, brief(spec))
		}
	}
	return nil
}

// Write sends each result where its --output value says: nowhere if empty, to stdout for -, or to @file or the end of +file.
// A file whose name ends in .npy gets a NumPy array, and any other gets raw bytes.
func Write(stdout io.Writer, specs []string, results []hostvalue.Value, limit int) error {
	if err := CheckOutputs(specs, len(results)); err != nil {
		return err
	}
	for i, spec := range specs {
		var err error
		spec = unquote(spec)
		switch spec {
		case "":
		case "-":
			err = hostvalue.PrintValue(stdout, results[i], limit)
		default:
			err = writeFile(stdout, spec, results[i])
		}
		if err != nil {
			return status.Errorf(codeOf(err), "output %d (%s): %w", i, brief(spec), err)
		}
	}
	return nil
}

func writeFile(stdout io.Writer, spec string, v hostvalue.Value) error {
	path := spec[1:]
	asNpy := strings.EqualFold(filepath.Ext(spec), ".npy")
	if v.Kind == hostvalue.List || v.Kind == hostvalue.Reference {
		return fmt.Errorf("a %s cannot be written to a file", v.VMType())
	}
	if v.Kind == hostvalue.Null {
		v.Layout = hostvalue.Layout{Type: element.I8, Shape: []int{0}}
	}
	validate := v.Validate
	if asNpy {
		validate = v.ValidateElements
	}
	if err := validate(); err != nil {
		return err
	}
	if runtime.GOOS == "windows" && filepath.ToSlash(path) == "/dev/stdout" { // Windows has no name for it.
		_, err := stdout.Write(v.Data)
		return err
	}
	file, err := openOutput(path, spec[0] == '+')
	if err != nil {
		return err
	}
	if asNpy {
		err = writeNpy(file, v)
	} else {
		_, err = file.Write(v.Data)
	}
	return errors.Join(err, file.Close())
}

func openOutput(path string, appending bool) (*os.File, error) {
	if appending {
		return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	}
	return filename.Open(path, os.O_WRONLY|os.O_TRUNC)
}
