// Package shm holds the operating system's part of sharing memory between processes: anonymous files, mappings,
// futexes, and a socket that carries descriptors. Only Linux has them so far.
package shm

// HugePage is the size of a huge page, and the alignment that mappings are asked to have.
const HugePage = 2 << 20
