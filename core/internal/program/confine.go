package program

import (
	"os"
	"path/filepath"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/internal/status"
)

// In a sandboxed runtime, the files that come with a module are trusted no more than it is.

// maxHeldForWeights bounds what the host holds for a sandboxed module's files of weights: their indexes, and the copies
// of those that are too small to be mapped.
const maxHeldForWeights = 256 << 20

// checkCompanion refuses a file that the application did not name, unless it is a regular file of the same folder as
// the one that it did name. Links are followed, and may also end beside the target of named, as in Hugging Face's cache.
func (w *weightFiles) checkCompanion(path, named string) error {
	if !w.assets.Set.Sandboxed {
		return nil
	}
	target, err := resolve(path)
	if err != nil {
		return err
	}
	folder, _ := filepath.Split(named) // Dir would clean link/../x to x, which is another file.
	folder, err = resolve(folder + ".")
	if err != nil {
		return err
	}
	namedTarget, err := resolve(named)
	if err != nil {
		return err
	}
	inside, err := filepath.Rel(folder, target)
	inFolder := err == nil && filepath.IsLocal(inside)
	if !inFolder && filepath.Dir(target) != filepath.Dir(namedTarget) {
		return status.Errorf(status.PermissionDenied,
			"%s is a link that leads out of the folder of %s, which a sandbox does not follow; put the file itself there", path, named)
	}
	if info, err := os.Stat(target); err != nil || !info.Mode().IsRegular() {
		return status.Errorf(status.InvalidArgument, "%s is not a regular file", path)
	}
	return nil
}

// resolve returns an absolute path with no links.
func resolve(path string) (string, error) {
	if !filepath.IsAbs(path) {
		here, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = here + string(filepath.Separator) + path
	}
	return filepath.EvalSymlinks(path)
}

// count notes what the host holds for a file that has just been read.
func (w *weightFiles) count(f *weightFile, copied bool) error {
	const entrySize = 256
	if !w.assets.Set.Sandboxed {
		return nil
	}
	if copied {
		w.held += f.file.Length
	}
	for _, entry := range f.entries {
		w.held += entrySize + int64(len(entry.Key))
	}
	if w.held > maxHeldForWeights {
		return status.Errorf(status.ResourceExhausted,
			"the indexes of the files of weights, and the small files themselves, take more than %s, which is the limit in a sandbox",
			fault.Bytes(maxHeldForWeights))
	}
	return nil
}
