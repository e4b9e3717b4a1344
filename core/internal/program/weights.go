package program

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/paramfile"
	"github.com/ireerun/ireerun/internal/status"
)

// weightFiles adds parameter files to a program's assets. It opens each once, however many scopes or indexes name it.
type weightFiles struct {
	assets  *assets
	opened  map[weightPath]*weightFile
	stamped []stampedFile
	// byDigest is nil until a stamp is seen.
	byDigest map[paramfile.Digest]*vm.Module
	// held is the bytes that the files take on the host. It is counted only in a sandbox.
	held int64
}

type weightPath struct {
	path     string
	writable bool
}

// weightFile has either entries, or the shards of which it is the index.
type weightFile struct {
	file      *memory.File
	entries   []paramfile.Entry
	shards    []paramfile.Shard
	stamp     paramfile.Digest
	isStamped bool
}

func newWeightFiles(a *assets) *weightFiles {
	return &weightFiles{assets: a, opened: map[weightPath]*weightFile{}}
}

func (w *weightFiles) add(ctx context.Context, source Parameters) error {
	f, err := w.open(ctx, source.Path, source.Writable)
	if errors.Is(err, fs.ErrNotExist) {
		w.assets.Set.Logger.Warn("a parameter file is missing", "scope", source.Scope, "path", source.Path)
		w.assets.Parameters.AddMissing(source.Scope, err)
		return nil
	}
	if err != nil {
		return err
	}
	if err := w.checkStamp(ctx, f, source.Scope); err != nil {
		return err
	}
	w.assets.Parameters.Add(source.Scope, f.file, f.entries, source.Writable)
	for _, shard := range f.shards {
		if err := w.addShard(ctx, source, shard); err != nil {
			return fmt.Errorf("%s: %w", source.Path, err)
		}
	}
	return nil
}

// addShard adds the keys that the index assigns to a shard, and no others.
func (w *weightFiles) addShard(ctx context.Context, index Parameters, shard paramfile.Shard) error {
	f, err := w.openShard(ctx, index, shard.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		w.assets.Set.Logger.Warn("a shard is missing", "index", index.Path, "path", shard.Path)
		missing := status.Errorf(status.NotFound, "%s puts it in a shard that is missing: %w", index.Path, err)
		w.assets.Parameters.Add(index.Scope, nil, pick(nil, shard.Keys, missing), index.Writable)
		return nil
	case err != nil:
		return err
	case f.shards != nil:
		return status.Errorf(status.InvalidArgument, "the shard %s is itself an index", shard.Path)
	}
	absent := status.Errorf(status.NotFound, "%s puts it in %s, which lacks it; the two may be of different revisions", index.Path, shard.Path)
	w.assets.Parameters.Add(index.Scope, f.file, pick(f.entries, shard.Keys, absent), index.Writable)
	return nil
}

func (w *weightFiles) openShard(ctx context.Context, index Parameters, path string) (*weightFile, error) {
	if err := w.checkCompanion(path, index.Path); err != nil {
		return nil, err
	}
	return w.open(ctx, path, index.Writable)
}

// pick returns the first entry of each key. A key that has none gets an entry with the error absent.
func pick(entries []paramfile.Entry, keys []string, absent error) []paramfile.Entry {
	byKey := map[string]paramfile.Entry{}
	for _, entry := range entries {
		if _, taken := byKey[entry.Key]; !taken {
			byKey[entry.Key] = entry
		}
	}
	picked := make([]paramfile.Entry, len(keys))
	for i, key := range keys {
		entry, found := byKey[key]
		if !found {
			entry = paramfile.Entry{Key: key, Err: absent}
		}
		picked[i] = entry
	}
	return picked
}

func (w *weightFiles) open(ctx context.Context, path string, writable bool) (*weightFile, error) {
	if f, ok := w.opened[weightPath{path, writable}]; ok {
		return f, nil
	}
	file, err := memory.OpenFile(ctx, path, writable)
	if err != nil {
		return nil, err
	}
	w.assets.files = append(w.assets.files, file)
	f, err := readWeightFile(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := w.count(f, !writable && !file.Mapped()); err != nil {
		return nil, err
	}
	w.opened[weightPath{path, writable}] = f
	return f, nil
}

func readWeightFile(file *memory.File) (*weightFile, error) {
	shards, err := paramfile.Shards(file.Name, file, file.Length)
	if err != nil {
		return nil, err
	}
	if shards != nil {
		return &weightFile{file: file, shards: shards}, nil
	}
	entries, err := paramfile.Index(file, file.Length)
	if err != nil {
		return nil, err
	}
	for i, entry := range entries {
		if entry.Err != nil {
			entries[i].Err = fmt.Errorf("%s: %w", file.Name, entry.Err)
		}
	}
	f := &weightFile{file: file}
	f.stamp, f.isStamped = paramfile.StampOf(entries)
	f.entries = slices.DeleteFunc(entries, paramfile.Entry.IsStamp)
	return f, nil
}
