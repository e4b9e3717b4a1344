package config

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/ireerun/ireerun/internal/plugin/options"
)

// servingKeys are the keys under [models.NAME] for versions, batches and sequences.
func servingKeys() schema {
	of := func(s *Settings) map[string]Model { return s.Models }
	return schema{
		member("models.*.keep_versions", of, readKeptVersions, func(m *Model) *int { return &m.KeepVersions }),
		member("models.*.versions", of, each(readCount), func(m *Model) *[]int { return &m.Versions }).many(),
		member("models.*.warm_up", of, readNegated, func(m *Model) *bool { return &m.SkipWarmUp }),
		member("models.*.max_batch_size", of, readBatchSize, func(m *Model) *int { return &m.MaxBatchSize }),
		member("models.*.max_batch_delay", of, readDelay, func(m *Model) *time.Duration { return &m.MaxBatchDelay }),
		update("models.*.inputs.*.pad", of, (*Model).setPad),
		member("models.*.max_sequences", of, readCount, func(m *Model) *int { return &m.MaxSequences }),
		member("models.*.sequence_timeout", of, readDuration, func(m *Model) *time.Duration { return &m.SequenceTimeout }),
	}
}

func (m *Model) setPad(e entry) error {
	if m.Pads == nil {
		m.Pads = map[string]string{}
	}
	m.Pads[e.Path[3]] = strings.TrimSpace(e.String())
	return nil
}

func readNegated(e entry) (bool, error) {
	value, err := readBool(e)
	return !value, err
}

func readKeptVersions(e entry) (int, error) {
	if strings.EqualFold(strings.TrimSpace(e.String()), "all") {
		return math.MaxInt, nil
	}
	count, err := readCount(e)
	if err != nil {
		return 0, fmt.Errorf("%q is neither a number above 0 nor all", e)
	}
	return count, nil
}

// readBatchSize takes 0 for no batching, as Triton does.
func readBatchSize(e entry) (int, error) {
	size, err := strconv.ParseUint(strings.TrimSpace(e.String()), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%q is not a number of rows; write it like 16, or 0 for no batching", e)
	}
	return int(size), nil
}

// readDelay takes 0 for no wait.
func readDelay(e entry) (time.Duration, error) { return options.ParseDuration(e.String()) }
