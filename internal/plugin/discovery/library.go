package discovery

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/ireerun/ireerun/internal/status"
)

// LibraryVariable tells a loader the path of the library that [ServeVariable] names.
const LibraryVariable = "_IREERUN_LIBRARY"

const (
	// loaderName is the loader as a program of its own.
	loaderName = "ireerun-loader"

	libraryPrefix = "libireerun-driver-"
)

// EmbedLoader records that this binary can serve a driver that is a shared library.
func EmbedLoader() {
	embedded.mu.Lock()
	defer embedded.mu.Unlock()
	embedded.loader = true
}

func hasEmbeddedLoader() bool {
	embedded.mu.Lock()
	defer embedded.mu.Unlock()
	return embedded.loader
}

// LibraryName returns the file name by which a driver is found as a shared library.
func (k Key) LibraryName() string { return libraryPrefix + k.Name + librarySuffix }

// KeyOfLibrary is the inverse of [Key.LibraryName].
func KeyOfLibrary(fileName string) (Key, bool) {
	name, hasPrefix := strings.CutPrefix(fileName, libraryPrefix)
	name, hasSuffix := cutSuffix(name, librarySuffix)
	return Key{Driver, name}, hasPrefix && hasSuffix && name != ""
}

// IsLibrary reports whether the plugin is a shared library, which a loader serves. Its name may end in a version.
func (e Entry) IsLibrary() bool {
	if _, ok := cutSuffix(e.Path, librarySuffix); ok {
		return e.Kind == Driver
	}
	return e.Kind == Driver && strings.Contains(e.Path, ".so") && regexp.MustCompile(`\.so(\.\d+)*$`).MatchString(e.Path)
}

// libraryIn returns the path of a driver's library in a folder, if it is there.
func libraryIn(dir string, key Key) (string, bool) {
	path, err := filepath.Abs(filepath.Join(dir, key.LibraryName()))
	if err != nil || key.Kind != Driver {
		return "", false
	}
	info, err := os.Stat(path)
	return path, err == nil && !info.IsDir()
}

// libraryOnPath passes over relative folders, as [exec.LookPath] does, so that a download is never loaded by chance.
func libraryOnPath(key Key) (string, bool) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if path, ok := libraryIn(dir, key); ok && filepath.IsAbs(dir) {
			return path, true
		}
	}
	return "", false
}

// findLoader returns the program that serves libraries, or "", and whether that is this one. It is looked for as any plugin is, but no file may
// take the embedded one's place for a library that is pinned.
func (s Search) findLoader(pinned bool) (path string, own bool) {
	if pinned && hasEmbeddedLoader() {
		return "", true
	}
	for _, dir := range s.Dirs {
		if path, ok := programIn(dir, loaderName+programSuffix); ok {
			return path, false
		}
	}
	if hasEmbeddedLoader() {
		return "", true
	}
	if path, err := exec.LookPath(loaderName + programSuffix); err == nil {
		return path, false
	}
	return "", false
}

func (e Entry) errNoLoader() error {
	return status.Errorf(status.FailedPrecondition, "%s is a shared library, and this program has no loader for those; "+
		"call plugins.Embed() or sdk.EmbedLoader(loader.Load) first in main, or put %s on PATH", e.Path, loaderName+programSuffix)
}
