package inference

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/repository"
)

// This file describes the models in the messages of Triton's extensions, which both protocols send.

func (s *Server) modelConfig(name, version string) (*pb.Config, error) {
	served, m, err := s.find(name, version)
	if err != nil {
		return nil, err
	}
	scheduling := m.Scheduling()
	group := &pb.InstanceGroup{Name: name, Count: int32(scheduling.Instances), Kind: pb.InstanceGroup_KIND_CPU}
	if scheduling.OnGPU {
		group.Kind = pb.InstanceGroup_KIND_GPU
	}
	config := &pb.Config{
		Name:          name,
		Platform:      platform,
		Backend:       backend,
		VersionPolicy: versionPolicy(served.Policy()),
		MaxBatchSize:  int32(scheduling.MaxBatchSize),
		InstanceGroup: []*pb.InstanceGroup{group},
	}
	// The configuration of a model with batches leaves out their dimension.
	firstDim := 0
	if scheduling.MaxBatchSize > 0 {
		firstDim = 1
		config.DynamicBatching = &pb.DynamicBatching{MaxQueueDelayMicroseconds: uint64(scheduling.MaxBatchDelay.Microseconds())}
	}
	if scheduling.MaxSequences > 0 {
		config.SequenceBatching = &pb.SequenceBatching{
			MaxSequenceIdleMicroseconds: uint64(scheduling.SequenceTimeout.Microseconds()),
			Oldest:                      &pb.SequenceBatching_Oldest{MaxCandidateSequences: int32(min(scheduling.MaxSequences, math.MaxInt32))},
		}
	}
	for i, d := range protocol.Describe(m.Signature().Inputs) {
		input := &pb.ConfigInput{Name: d.Name, DataType: dataTypeOf(d), Dims: d.Shape[firstDim:], AllowRaggedBatch: scheduling.Padded[i]}
		config.Input = append(config.Input, input)
	}
	for _, d := range protocol.Describe(m.Signature().Outputs) {
		config.Output = append(config.Output, &pb.ConfigOutput{Name: d.Name, DataType: dataTypeOf(d), Dims: d.Shape[firstDim:]})
	}
	return config, nil
}

func dataTypeOf(d protocol.Description) pb.DataType {
	return pb.DataType(pb.DataType_value["TYPE_"+d.Datatype])
}

func versionPolicy(policy repository.Policy) *pb.VersionPolicy {
	switch {
	case len(policy.Only) > 0:
		specific := new(pb.VersionPolicy_Specific)
		for _, number := range policy.Only {
			specific.Versions = append(specific.Versions, int64(number))
		}
		return &pb.VersionPolicy{Specific: specific}
	case policy.Keep > math.MaxInt32:
		return &pb.VersionPolicy{All: new(pb.VersionPolicy_All)}
	}
	return &pb.VersionPolicy{Latest: &pb.VersionPolicy_Latest{NumVersions: uint32(policy.Keep)}}
}

// statistics describes one version, or all of a model's if version is empty, or those of all models if name is too.
func (s *Server) statistics(name, version string) (*pb.StatisticsResponse, error) {
	models := s.models.Models()
	if name != "" {
		served, _, err := s.find(name, version)
		if err != nil {
			return nil, err
		}
		models = []*repository.Served{served}
	}
	response := new(pb.StatisticsResponse)
	for _, served := range models {
		for _, m := range slices.Backward(served.Versions()) {
			if version == "" || version == m.Version() {
				response.ModelStats = append(response.ModelStats, statisticsOf(m))
			}
		}
	}
	return response, nil
}

func statisticsOf(m *model.Model) *pb.Statistics {
	stats := m.Stats()
	total := func(t model.Total) *pb.Total { return &pb.Total{Count: t.Count, Ns: uint64(t.Time)} }
	message := &pb.Statistics{
		Name:           m.Name(),
		Version:        m.Version(),
		LastInference:  uint64(max(stats.LastRequest.UnixMilli(), 0)),
		InferenceCount: stats.Rows,
		InferenceStats: &pb.RequestStatistics{
			Success:       total(stats.Succeeded),
			Fail:          total(stats.Failed),
			Queue:         total(stats.Queue),
			ComputeInput:  total(stats.Phases.Input),
			ComputeInfer:  total(stats.Phases.Run),
			ComputeOutput: total(stats.Phases.Output),
			// There is no cache, but perf_analyzer reads these.
			CacheHit:  new(pb.Total),
			CacheMiss: new(pb.Total),
		},
	}
	for _, rows := range slices.Sorted(maps.Keys(stats.Calls)) {
		calls := stats.Calls[rows]
		message.ExecutionCount += calls.Run.Count
		message.BatchStats = append(message.BatchStats, &pb.BatchStatistics{
			BatchSize:     uint64(rows),
			ComputeInput:  total(calls.Input),
			ComputeInfer:  total(calls.Run),
			ComputeOutput: total(calls.Output),
		})
	}
	return message
}

func (s *Server) index(request *pb.IndexRequest) (*pb.IndexResponse, error) {
	if err := checkRepository(request.RepositoryName); err != nil {
		return nil, err
	}
	response := new(pb.IndexResponse)
	for _, status := range s.models.Index() {
		if request.Ready && status.State != repository.Ready {
			continue
		}
		entry := &pb.IndexResponse_Entry{Name: validText(status.Name), State: status.State, Reason: validText(status.Reason)}
		if status.Version > 0 {
			entry.Version = strconv.Itoa(status.Version)
		}
		response.Models = append(response.Models, entry)
	}
	return response, nil
}

// validText makes text that may quote a file fit for a protocol buffer.
func validText(text string) string { return strings.ToValidUTF8(text, "?") }
