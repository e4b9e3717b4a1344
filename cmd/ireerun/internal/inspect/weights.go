package inspect

import (
	"fmt"
	"os"

	"github.com/dustin/go-humanize"

	"github.com/ireerun/ireerun/internal/paramfile"
)

// Weights is the stamped file beside a module.
type Weights struct {
	File  string `json:"file"`
	Bytes int64  `json:"bytes"`
	// Matches is false for a file of another compilation, which loading refuses.
	Matches bool `json:"matches"`
}

// WeightsBeside returns the file that loading the module would find, or nil.
func WeightsBeside(module string) *Weights {
	var stale *Weights
	for _, path := range paramfile.Beside(module) {
		stamp, stampErr := paramfile.ReadStamp(path)
		info, statErr := os.Stat(path)
		if stampErr != nil || statErr != nil {
			continue
		}
		weights := &Weights{File: path, Bytes: info.Size(), Matches: paramfile.HasDigest(module, stamp)}
		if weights.Matches {
			return weights
		}
		if stale == nil {
			stale = weights
		}
	}
	return stale
}

func (w *Weights) String() string {
	text := fmt.Sprintf("%s, %s", w.File, humanize.IBytes(uint64(w.Bytes)))
	if !w.Matches {
		text += ", from another compilation"
	}
	return text
}
