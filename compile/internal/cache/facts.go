package cache

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	// settleTime is the coarsest step of a file system's clock. A file changed more recently could change again unseen.
	settleTime = 2 * time.Second
	// digestStep is how much is hashed between looks at the context.
	digestStep = 64 << 20
)

// Key hashes texts so that no other list of texts gives the same key.
func Key(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

func (c Cache) factsDir() string { return filepath.Join(c.Dir, "facts") }

// Recall reads what Remember stored under the key, and reports whether it was there.
func (c Cache) Recall(key string, value any) bool {
	return readJSON(filepath.Join(c.factsDir(), key), value)
}

// Remember stores a small value. Failing to do so only costs time later.
func (c Cache) Remember(key string, value any) {
	data, err := json.Marshal(value)
	if err != nil || os.MkdirAll(c.factsDir(), 0o777) != nil {
		return
	}
	path := filepath.Join(c.factsDir(), key)
	partial := fmt.Sprintf("%s.%d.%d", path, os.Getpid(), time.Now().UnixNano())
	if os.WriteFile(partial, data, 0o666) != nil || os.Rename(partial, path) != nil {
		os.Remove(partial)
	}
}

// Identity returns a text that changes whenever a file is written or replaced, or "" if there is no such file.
func Identity(path string) string {
	identity, _ := identify(path)
	return identity
}

// Digest returns the SHA-256 of a regular file. It reads the file only if it has changed since the last time.
func (c Cache) Digest(ctx context.Context, path string) (string, error) {
	identity, changed := identify(path)
	key := Key("digest", identity)
	var digest string
	if identity != "" && c.Recall(key, &digest) {
		return digest, nil
	}
	settled := time.Since(changed) > settleTime
	digest, err := hashFile(ctx, path)
	if err == nil && settled && Identity(path) == identity {
		c.Remember(key, digest)
	}
	return digest, err
}

func hashFile(ctx context.Context, path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() { // Opening a pipe could block.
		return "", status.Errorf(status.InvalidArgument, "%s is not a file", path)
	}
	file, err := platform.Open(path, false)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	for ctx.Err() == nil {
		_, err := io.CopyN(hash, file, digestStep)
		if errors.Is(err, io.EOF) {
			return hex.EncodeToString(hash.Sum(nil)), nil
		}
		if err != nil {
			return "", err
		}
	}
	return "", status.FromContext(ctx)
}
