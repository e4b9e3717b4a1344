package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// unusedFlags are flags of a stock tool that have no meaning here, for one reason.
// A name that ends in = takes a value; the others are switches.
type unusedFlags struct{ names, reason string }

const unusedBecause = "unused-because"

var unusedRuntimeFlags = []unusedFlags{
	{"parameter_mode=", "parameters are mapped where they can be, and otherwise copied"},
	{"device_allocator= device_lead_allocator=", "each device has one pooling allocator"},
	{"task_worker_local_memory=", "workers get as much local memory as a kernel asks for"},
	{"task_abort_on_failure", "a failure is always reported with its cause"},
	{
		"task_topology_mode= task_topology_performance_level= task_topology_distribution= task_topology_favor= task_topology_snapshot=",
		"there is one worker per physical core, placed by the system; choose cores with --task_topology_cpu_ids",
	},
	{
		"hip_use_streams hip_allow_inline_execution hip_async_allocations hip_async_caching " +
			"cuda_use_streams cuda_allow_inline_execution cuda_async_allocations",
		"GPU work always goes to a stream, in pooled memory",
	},
	{"cuda_default_index_from_mpi", "MPI is not consulted; choose a GPU with --device=cuda://INDEX"},
	{
		"vulkan_debug_utils vulkan_debug_verbosity= vulkan_tracing " +
			"vulkan_sparse_binding vulkan_sparse_residency vulkan_buffer_device_addresses vulkan_dispatch_abi= " +
			"vulkan_cached_bda_replay_instances= vulkan_cached_bda_replay_publication_bytes= " +
			"vulkan_retained_cached_bda_replay_instances= vulkan_dedicated_compute_queue",
		"it tunes IREE's own Vulkan driver; `ireerun devices` lists the options of this one",
	},
	{
		"hip_tracing= cuda_tracing= instrument_file= device_profiling_mode= device_profiling_file= device_profiling_output= " +
			"device_profiling_counter= device_profiling_flush_interval_ms= device_profiling_filter_function= " +
			"device_profiling_filter_command_buffer= device_profiling_filter_command_index= " +
			"device_profiling_filter_physical_device= device_profiling_filter_queue= " +
			"device_capture_tool= device_capture_file= device_capture_label=",
		"no such file or capture is made; for a timeline, use --profile=FILE",
	},
	{"device_replay_output= device_replay_file_policy= device_replay_file_validation= agents_md", "replays are not recorded"},
}

// acceptUnused lets command take the flags, without showing them in its help.
func acceptUnused(command *cobra.Command, groups ...unusedFlags) {
	for _, group := range groups {
		annotations := map[string][]string{unusedBecause: {group.reason}}
		for word := range strings.FieldsSeq(group.names) {
			name, takesValue := strings.CutSuffix(word, "=")
			command.Flags().String(name, "", "")
			flag := command.Flags().Lookup(name)
			flag.Hidden = true
			flag.Annotations = annotations
			if !takesValue {
				flag.NoOptDefVal = "true"
			}
		}
	}
}

// noticeUnused tells the user of each such flag that was given.
func (a *app) noticeUnused(command *cobra.Command) {
	command.Flags().Visit(func(flag *pflag.Flag) {
		if reason, unused := flag.Annotations[unusedBecause]; unused {
			a.noticeNoEffect(flag.Name, reason[0])
		}
	})
}

func (a *app) noticeNoEffect(flag, reason string) {
	a.notice(fmt.Sprintf("--%s has no effect: %s", flag, reason))
}
