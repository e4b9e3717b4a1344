package compile

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ireerun/ireerun/internal/filename"
	"github.com/ireerun/ireerun/internal/paramfile"
	"github.com/ireerun/ireerun/internal/rename"
	"github.com/ireerun/ireerun/internal/status"
)

// File compiles a model as [Open] does, copies the module to output, and returns the name of the recipe that compiled it.
// Any large weights go beside it, with the extension .irpa, where loading finds them.
//
// Files are replaced whole, so a program that has the old ones loaded runs on. An .irpa that it did not write is never replaced.
func File(ctx context.Context, model, output string, options Options) (recipe string, err error) {
	if err := checkOutput(output); err != nil {
		return "", err
	}
	compiled, err := Open(ctx, model, options)
	if err != nil {
		return "", err
	}
	defer compiled.Close()
	if err := compiled.save(output); err != nil {
		return "", fmt.Errorf("cannot save %s: %w", output, err)
	}
	return compiled.entry.Label, nil
}

func (c *Compiled) save(output string) error {
	source := filepath.Join(c.entry.Dir, weightsName)
	target := paramfile.Beside(output)[0]
	isOurs := areWeightsOf(target, output)

	module, err := copyBeside(c.Path(), output)
	if err != nil {
		return err
	}
	defer os.Remove(module)
	if _, err := os.Stat(source); errors.Is(err, fs.ErrNotExist) {
		if err := rename.Replace(module, output); err != nil || !isOurs {
			return err
		}
		return rename.Remove(target) // It belongs to the module that was replaced.
	}

	if _, err := os.Lstat(target); err == nil && !isOurs {
		return status.Errorf(status.AlreadyExists,
			"its weights would replace %s, which was not compiled with it; move that, or choose another name", target)
	}
	weights, err := copyBeside(source, target)
	if err != nil {
		return err
	}
	defer os.Remove(weights)
	// Between the renames, the stamp keeps the old module from running with the new weights.
	if err := rename.Replace(weights, target); err != nil {
		return err
	}
	return rename.Replace(module, output)
}

// areWeightsOf reports whether a file is stamped, and for the module. X.irpa may be that of X.a when X.b is written, but is
// always taken for that of X.vmfb, whose save may have been interrupted.
func areWeightsOf(weights, module string) bool {
	stamp, err := paramfile.ReadStamp(weights)
	if err != nil || filename.Ext(module) == ".vmfb" {
		return err == nil
	}
	return paramfile.HasDigest(module, stamp)
}

func checkOutput(output string) error {
	if output == "" || output == "-" || IsModel(output) || filename.Ext(output) == ".irpa" {
		return invalid("the module cannot be saved as %q; choose a name that ends in .vmfb", output)
	}
	if info, err := os.Stat(output); err == nil && !info.Mode().IsRegular() {
		return invalid("%s is not a file; choose a name that ends in .vmfb", output)
	}
	if info, err := os.Stat(filepath.Dir(output)); err != nil || !info.IsDir() {
		return status.Errorf(status.NotFound, "there is no folder %s to save %s in", filepath.Dir(output), filepath.Base(output))
	}
	return nil
}

// copyBeside copies a file to a hidden one in target's folder, which a server's scan for models passes over.
func copyBeside(source, target string) (string, error) {
	from, err := os.Open(source)
	if err != nil {
		return "", err
	}
	defer from.Close()
	path := filepath.Join(filepath.Dir(target), ".ireerun-"+rand.Text())
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return "", err
	}
	_, err = io.Copy(to, from)
	if err := errors.Join(err, to.Sync(), to.Close()); err != nil {
		os.Remove(path)
		return "", err
	}
	return path, nil
}
