package toolchain

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/ireerun/ireerun/compile/internal/tool"
	"github.com/ireerun/ireerun/internal/rename"
	"github.com/ireerun/ireerun/internal/status"
)

const lockInterval = 200 * time.Millisecond

var (
	//go:embed requirements.txt
	baseRequirements string
	//go:embed requirements-pytorch.txt
	pytorchRequirements string
)

// part is a set of packages. Its marker is written last, with the requirements in it, so an interrupted install has none.
type part struct{ title, marker, requirements string }

var (
	base    = part{"the IREE compiler", "installed.txt", baseRequirements}
	pytorch = part{"torch and iree-turbine", "installed-pytorch.txt", baseRequirements + pytorchRequirements}
)

// Release is that of the compiler that Install installs.
func Release() string {
	_, rest, _ := strings.Cut(baseRequirements, "iree-base-compiler==")
	return strings.Fields(rest)[0]
}

func installDir() (string, error) {
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "ireerun", "compiler-"+Release()), err
}

// isInstalled also notices that the Python which the environment links to has gone.
func isInstalled(dir string, p part) bool {
	marker, err := os.ReadFile(filepath.Join(dir, p.marker))
	if err != nil || !sameRequirements(string(marker), p.requirements) {
		return false
	}
	return hasPython(dir) && exists(programIn(dir, compilerName))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// programIn returns the file of a program in a virtual environment.
func programIn(dir, name string) string { return filepath.Join(dir, programFolder, name+programSuffix) }

func sameRequirements(a, b string) bool {
	comment := regexp.MustCompile(`(?m)^#.*\n`)
	return comment.ReplaceAllString(a, "") == comment.ReplaceAllString(b, "")
}

// Installer makes a virtual environment in the user's cache, from the package index that pip is set up to use.
type Installer struct {
	PyTorch  bool
	Progress func(step string)
	Log      io.Writer
}

// Install returns the environment's folder. It does nothing that has been done.
func (i Installer) Install(ctx context.Context) (string, error) {
	dir, err := installDir()
	if err != nil {
		return "", status.Errorf(status.FailedPrecondition, "there is no cache folder to install the compiler in: %w", err)
	}
	if i.PyTorch && isInstalled(dir, pytorch) || !i.PyTorch && isInstalled(dir, base) {
		return dir, nil
	}
	lock := flock.New(dir + ".lock")
	defer lock.Close()
	err = i.acquire(ctx, lock)
	if err == nil && !isInstalled(dir, base) {
		err = i.createEnvironment(ctx, dir)
		if err == nil {
			err = i.add(ctx, dir, base)
		}
	}
	if err == nil && i.PyTorch && !isInstalled(dir, pytorch) {
		err = i.add(ctx, dir, pytorch)
	}
	if ctx.Err() != nil {
		return "", status.FromContext(ctx)
	}
	if err != nil {
		return "", status.Errorf(status.Unavailable, "cannot install into %s: %w", dir, err)
	}
	return dir, nil
}

func (i Installer) acquire(ctx context.Context, lock *flock.Flock) error {
	if err := os.MkdirAll(filepath.Dir(lock.Path()), 0o777); err != nil {
		return err
	}
	locked, err := lock.TryLock()
	if err == nil && !locked {
		i.Progress("waiting for another install")
		_, err = lock.TryLockContext(ctx, lockInterval)
	}
	return err
}

// createEnvironment builds it in place, since its scripts hold its path.
func (i Installer) createEnvironment(ctx context.Context, dir string) error {
	python, err := systemPython(ctx)
	if err != nil {
		return fmt.Errorf("%w; %s", err, pythonNeeds)
	}
	i.Progress("making a Python environment")
	if err := i.run(ctx, python, "venv", "--clear", dir); err != nil {
		return fmt.Errorf("%w\n  %s", err, pythonNeeds)
	}
	if !hasPython(dir) { // Windows may give an app from the Microsoft Store a private copy of the cache folder.
		return fmt.Errorf("%s made its environment elsewhere\n  %s", python, pythonNeeds)
	}
	return nil
}

func (i Installer) add(ctx context.Context, dir string, p part) error {
	i.Progress("downloading " + p.title)
	wanted := filepath.Join(dir, "wanted.txt")
	if err := os.WriteFile(wanted, []byte(p.requirements), 0o666); err != nil {
		return err
	}
	python := programIn(dir, pythonName)
	err := i.run(ctx, python, "pip", "install", "--disable-pip-version-check", "--no-input", "--requirement", wanted)
	if failure, ok := errors.AsType[*tool.Failure](err); ok && metLongPath(failure.Output) {
		return fmt.Errorf("pip failed: %w\n  a path is too long for Windows; turn on its setting LongPathsEnabled", err)
	}
	if err != nil {
		return fmt.Errorf("pip failed: %w\n  it needs a package index, as set by PIP_INDEX_URL or %s, "+
			"with wheels for this Python; --verbose shows all that it says", err, pipSettings)
	}
	return rename.Move(wanted, filepath.Join(dir, p.marker))
}

func metLongPath(pipOutput string) bool {
	return strings.Contains(pipOutput, "WinError 206") || strings.Contains(pipOutput, "Long Path")
}

// run runs a module. It sets no time limit: a download may be slow, and pip gives up by itself on a connection that stalls.
func (i Installer) run(ctx context.Context, python string, module ...string) error {
	args := slices.Concat([]string{python}, isolated, []string{"-m"}, module)
	_, err := tool.Command{Args: args, Log: i.Log}.Run(ctx)
	return err
}
