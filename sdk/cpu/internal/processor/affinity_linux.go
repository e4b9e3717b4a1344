package processor

import "golang.org/x/sys/unix"

// allowedProcessors lists the logical processors that this process may run on, or none if that is not known.
func allowedProcessors() []int {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return nil
	}
	count := set.Count()
	allowed := make([]int, 0, count)
	for cpu := 0; len(allowed) < count; cpu++ {
		if set.IsSet(cpu) {
			allowed = append(allowed, cpu)
		}
	}
	return allowed
}
