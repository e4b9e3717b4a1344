package machine

import (
	"cmp"
	"math/bits"
	"slices"
	"unsafe"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"
)

var getLogicalProcessorInformation = windows.NewLazySystemDLL("kernel32.dll").NewProc("GetLogicalProcessorInformation")

// The kinds of relation.
const (
	relationNode  = 1
	relationCache = 2
)

// relation is a SYSTEM_LOGICAL_PROCESSOR_INFORMATION: something that a set of processors shares.
type relation struct {
	processors uint64
	kind       uint32
	_          uint32
	// id is a node's number. For a cache, its low byte is the level.
	id        uint32
	cacheSize uint32
	cacheType uint32
	_         uint32
}

// relations returns those of one kind, among the processors of this process's group.
func relations(kind uint32) []relation {
	all := make([]relation, MaxCPUs) // A group has 64 processors, with a few relations each.
	size := uint32(len(all)) * uint32(unsafe.Sizeof(all[0]))
	if ok, _, _ := getLogicalProcessorInformation.Call(uintptr(unsafe.Pointer(&all[0])), uintptr(unsafe.Pointer(&size))); ok == 0 {
		return nil
	}
	all = all[:uintptr(size)/unsafe.Sizeof(all[0])]
	return slices.DeleteFunc(all, func(r relation) bool { return r.kind != kind })
}

func (r relation) has(cpu int) bool { return r.processors>>cpu&1 != 0 }

// Caches returns the caches of a processor, innermost first.
func Caches(cpu int) []Cache {
	types := map[uint32]string{0: "Unified", 1: "Instruction", 2: "Data", 3: "Trace"}
	caches := []Cache{}
	for _, r := range relations(relationCache) {
		if r.has(cpu) {
			caches = append(caches, Cache{
				Type:    types[r.cacheType],
				Level:   int(uint8(r.id)),
				Size:    int(r.cacheSize),
				Sharing: bits.OnesCount64(r.processors),
			})
		}
	}
	slices.SortStableFunc(caches, func(a, b Cache) int { return cmp.Compare(a.Level, b.Level) })
	return caches
}

// MHz returns the clock rate of the first processor.
func MHz() float64 {
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, `HARDWARE\DESCRIPTION\System\CentralProcessor\0`, registry.QUERY_VALUE)
	if err != nil {
		return 0
	}
	defer key.Close()
	rate, _, _ := key.GetIntegerValue("~MHz")
	return float64(rate)
}

// NodeCPUs returns the processors of a NUMA node.
func NodeCPUs(node int) ([]int, error) {
	var cpus []int
	for _, r := range relations(relationNode) {
		for cpu := range 64 {
			if int(r.id) == node && r.has(cpu) {
				cpus = append(cpus, cpu)
			}
		}
	}
	if len(cpus) == 0 {
		return nil, errNoNode(node)
	}
	return cpus, nil
}
