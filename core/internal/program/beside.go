package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/paramfile"
	"github.com/ireerun/ireerun/internal/status"
)

// The compile command writes X.vmfb and X.irpa, and stamps the second with the digest of the first. The compiler lays
// out and names the weights anew each time, so those of another compilation could give wrong results in silence.

// addBeside offers a module the stamped file beside it, if it takes parameters at all.
func (w *weightFiles) addBeside(ctx context.Context, code *vm.Module, path string) error {
	if !slices.ContainsFunc(code.Imports(), func(i vm.Import) bool { return strings.HasPrefix(i.Name, "io_parameters.") }) {
		return nil
	}
	var stale string
	var notes []string
	for _, candidate := range paramfile.Beside(path) {
		if err := w.checkCompanion(candidate, path); err != nil {
			notes = append(notes, noteUnused(candidate, err))
			continue
		}
		stamp, err := paramfile.ReadStamp(candidate)
		if err != nil {
			notes = append(notes, noteUnused(candidate, err))
			continue
		}
		owner, err := w.moduleWith(ctx, stamp)
		switch {
		case err != nil:
			return err
		case owner != nil:
			return w.add(ctx, Parameters{Scope: paramfile.BesideScope, Path: candidate})
		case stale == "":
			stale = candidate
		}
	}
	if stale != "" && !slices.ContainsFunc(w.stamped, func(s stampedFile) bool { return s.owner == code }) {
		return errOtherCompilation(stale, path)
	}
	w.assets.Parameters.AddNote(paramfile.BesideScope, strings.Join(notes, "; "))
	return nil
}

func noteUnused(path string, why error) string {
	if errors.Is(why, fs.ErrNotExist) {
		return path + " was looked for beside the module, and is not there"
	}
	return fmt.Sprintf("the weights beside the module were not used: %v", why)
}

// stampedFile is a file of weights, the module that it was compiled with, and a scope in which it is offered.
type stampedFile struct {
	*weightFile
	owner *vm.Module
	scope string
}

// checkStamp refuses a stamped file unless it belongs to one of the modules, and no other module's file hides its keys.
func (w *weightFiles) checkStamp(ctx context.Context, f *weightFile, scope string) error {
	if !f.isStamped {
		return nil
	}
	owner, err := w.moduleWith(ctx, f.stamp)
	if err != nil {
		return err
	}
	if owner == nil {
		main := w.assets.code[len(w.assets.code)-1]
		return errOtherCompilation(f.file.Name, w.assets.Files[main].Name)
	}
	for _, earlier := range w.stamped {
		if earlier.scope != scope || earlier.owner == owner {
			continue
		}
		if key, ok := sharedKey(earlier.entries, f.entries); ok {
			return status.Errorf(status.InvalidArgument,
				"%s and %s belong to different modules, but both have the parameter %q of scope %q; "+
					"load the modules apart, or compile one with its weights inside", earlier.file.Name, f.file.Name, key, scope)
		}
	}
	w.stamped = append(w.stamped, stampedFile{f, owner, scope})
	return nil
}

func sharedKey(a, b []paramfile.Entry) (key string, ok bool) {
	inA := map[string]bool{}
	for _, entry := range a {
		inA[entry.Key] = true
	}
	for _, entry := range b {
		if inA[entry.Key] {
			return entry.Key, true
		}
	}
	return "", false
}

// moduleWith returns the module that has a digest, or nil. The modules are hashed when it is first called.
func (w *weightFiles) moduleWith(ctx context.Context, digest paramfile.Digest) (*vm.Module, error) {
	if w.byDigest == nil {
		w.byDigest = map[paramfile.Digest]*vm.Module{}
		for code, file := range w.assets.Files {
			own, err := paramfile.DigestOf(untilDone{ctx, file}, file.Length)
			if err != nil {
				return nil, err
			}
			w.byDigest[own] = code
		}
	}
	return w.byDigest[digest], nil
}

// untilDone reads a file until a context ends. A sparse one can be of any size.
type untilDone struct {
	ctx  context.Context
	file io.ReaderAt
}

func (u untilDone) ReadAt(data []byte, offset int64) (int, error) {
	if err := status.FromContext(u.ctx); err != nil {
		return 0, err
	}
	return u.file.ReadAt(data, offset)
}

func errOtherCompilation(weights, module string) error {
	return status.Errorf(status.FailedPrecondition,
		"%s and %s are from different compilations; copy both files of one, or compile the model again", weights, module)
}
