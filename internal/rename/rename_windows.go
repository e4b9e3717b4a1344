package rename

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/windows"
)

const (
	// patience is for a virus scanner or an indexer, which opens each new file for a moment.
	patience    = 2 * time.Second
	asidePrefix = ".ireerun-replaced-"
)

func isBusy(err error) bool {
	return errors.Is(err, windows.ERROR_ACCESS_DENIED) || errors.Is(err, windows.ERROR_SHARING_VIOLATION)
}

// Move is [os.Rename], but waits a little for a file that is open.
func Move(from, to string) error {
	deadline := time.Now().Add(patience)
	for {
		err := os.Rename(from, to)
		if !isBusy(err) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Replace puts a file in the place of any other. One that a runtime has loaded cannot be replaced, but can be moved aside.
// If it cannot be removed either, a later Replace or Remove in that folder does so.
func Replace(from, to string) error {
	dir := filepath.Dir(to)
	defer removeReplaced(dir)
	if err := os.Rename(from, to); !isBusy(err) {
		return err
	}
	if info, err := os.Lstat(to); err != nil || info.IsDir() {
		return Move(from, to)
	}
	aside, err := moveAside(to)
	if err != nil {
		return err
	}
	if err := Move(from, to); err != nil {
		return errors.Join(err, Move(aside, to))
	}
	return nil
}

// Remove frees a file's name at once, even if a runtime has the file loaded.
// A later Replace or Remove in that folder then deletes the file.
func Remove(path string) error {
	defer removeReplaced(filepath.Dir(path))
	_, err := moveAside(path)
	return err
}

func moveAside(path string) (string, error) {
	aside := filepath.Join(filepath.Dir(path), asidePrefix+rand.Text())
	err := Move(path, aside)
	if isBusy(err) {
		err = fmt.Errorf("%s cannot be replaced or removed: %w\n  close any program that has it open", path, errors.Unwrap(err))
	}
	return aside, err
}

func removeReplaced(dir string) {
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if strings.HasPrefix(file.Name(), asidePrefix) {
			os.Remove(filepath.Join(dir, file.Name()))
		}
	}
}
