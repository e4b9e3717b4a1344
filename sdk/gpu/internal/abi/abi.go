// Package abi has the numbers that the CUDA driver API and HIP share. The suite checks each against both headers.
package abi

// What a call returns.
const (
	Success           = 0
	InvalidValue      = 1
	OutOfMemory       = 2
	NoDevice          = 100
	InvalidDevice     = 101
	InvalidImage      = 200
	NoBinaryForGPU    = 209
	InvalidKernelFile = 218
	OperatingSystem   = 304
	NotFound          = 500
	NotReady          = 600
	AlreadyRegistered = 712
	NotPermitted      = 800 // HIP does not use this one.
	NotSupported      = 801
	Unknown           = 999
)

// Flags, attributes and sizes.
const (
	StreamNonBlocking    = 1
	EventBlockingSync    = 1
	EventDisableTiming   = 2
	HostRegisterPortable = 1
	JITErrorLog          = 5
	JITErrorLogBytes     = 6
	FuncStaticShared     = 1
	FuncMaxDynamicShared = 8
	UUIDBytes            = 16
)
