package paramfile

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The index of a sharded model is a JSON object, whose weight_map gives the name of a file for each key.
const (
	maxShardIndexBytes = 64 << 20
	maxShards          = 1 << 12
)

// Shard is one file of a sharded model.
type Shard struct {
	Path string
	// Keys are those that the index says to read from this file.
	Keys []string
}

// Shards lists the files of a sharded model, given the path and the content of its index, such as
// model.safetensors.index.json. It returns none for a file that is not JSON. Its errors do not name the index.
//
// Names count from the folder in path, and no link is followed: in Hugging Face's cache, the index and the shards are
// all links to a folder in which they have other names.
func Shards(path string, r io.ReaderAt, size int64) ([]Shard, error) {
	f := &file{reader: r, size: uint64(max(size, 0))}
	head, err := f.head()
	if err != nil || !isJSON(head) {
		return nil, err
	}
	if size > maxShardIndexBytes {
		return nil, tooLarge("the index of shards has %d bytes, and the limit is %d MiB", size, maxShardIndexBytes>>20)
	}
	data, err := f.read("the index of shards", span{0, f.size})
	if err != nil {
		return nil, err
	}
	names, err := readWeightMap(decodeText(data))
	if err != nil {
		return nil, err
	}
	folder, _ := filepath.Split(path) // Dir would clean link/../x to x, which is another file.
	return groupByShard(folder, names)
}

func isJSON(head []byte) bool {
	return !isSafetensors(head) && bytes.HasPrefix(bytes.TrimSpace(decodeText(head)), []byte("{"))
}

// decodeText reads UTF-8, or whatever a byte order mark names.
func decodeText(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data) // Bad bytes are replaced, not refused.
	return text
}

// readWeightMap returns the name of the shard of each key.
func readWeightMap(text []byte) (map[string]string, error) {
	var index struct {
		WeightMap json.RawMessage `json:"weight_map"`
	}
	if err := json.Unmarshal(text, &index); err != nil {
		return nil, damaged("the file starts as an index of shards does, but is not JSON: %w", err)
	}
	// Tokens let the count be checked as the map grows.
	decoder := json.NewDecoder(bytes.NewReader(index.WeightMap))
	if token, _ := decoder.Token(); token != json.Delim('{') || !decoder.More() {
		return nil, damaged("the file is JSON, but has no weight_map that lists shards; " +
			"pass a file such as model.safetensors.index.json, or the weights themselves")
	}
	names := map[string]string{}
	for decoder.More() {
		token, _ := decoder.Token() // The JSON is known to be valid.
		key, _ := token.(string)
		if err := checkKeyLength(uint64(len(key))); err != nil {
			return nil, err
		}
		var name string
		if err := decoder.Decode(&name); err != nil || name == "" {
			return nil, damaged("the weight_map does not give the name of a file for parameter %q", key)
		}
		if earlier, twice := names[key]; twice && earlier != name {
			return nil, damaged("the weight_map puts parameter %q in both %.200q and %.200q", key, earlier, name)
		}
		names[key] = name
		if len(names) > maxEntries {
			return nil, tooLarge("the weight_map lists more than the limit of %d parameters", maxEntries)
		}
	}
	return names, nil
}

func groupByShard(folder string, names map[string]string) ([]Shard, error) {
	keys := map[string][]string{}
	for _, key := range slices.Sorted(maps.Keys(names)) {
		name := names[key]
		if !filepath.IsLocal(name) {
			return nil, damaged("the weight_map puts parameter %q in %.200q, which is outside the index's folder; "+
				"put the shard, or a link to it, beside the index", key, name)
		}
		path := folder + filepath.Clean(name)
		keys[path] = append(keys[path], key)
		if len(keys) > maxShards {
			return nil, tooLarge("the weight_map names more than the limit of %d shards", maxShards)
		}
	}
	var shards []Shard
	for _, path := range slices.Sorted(maps.Keys(keys)) {
		shards = append(shards, Shard{path, keys[path]})
	}
	return shards, nil
}
