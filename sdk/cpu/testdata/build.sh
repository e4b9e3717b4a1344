#!/bin/sh
# Rebuilds the test libraries. It needs GCC for both architectures and for Windows
# (Debian: gcc, gcc-aarch64-linux-gnu and gcc-mingw-w64-x86-64).
set -eu
cd "$(dirname "$0")"
for target in amd64:x86_64 arm64:aarch64; do
	folder=${target%:*}
	mkdir -p "$folder"
	build() {
		output=$folder/$1
		shift
		"${target#*:}-linux-gnu-gcc" -O2 -s -shared -fPIC -fno-stack-protector -fno-stack-clash-protection \
			-fno-asynchronous-unwind-tables -Wl,--hash-style=sysv,--build-id=none,-z,max-page-size=4096 -o "$output" "$@"
		chmod -x "$output"
	}
	bare="-nostdlib -ffreestanding"
	if [ "$folder" = arm64 ]; then bare="$bare -mno-outline-atomics"; fi
	build v5.elf $bare -DVERSION=5 kernels.c
	build v6.elf $bare -DVERSION=6 kernels.c
	build imports.elf $bare -DVERSION=6 -DIMPORTS kernels.c
	build hosted.elf -DVERSION=6 -DHOSTED kernels.c
	build triple.sos $bare -DFACTOR=3 plugin.c
	build tenfold.elf -DFACTOR=10 plugin.c
done

# These hold none of MinGW's own code, so dll.c starts them.
dll() {
	output=amd64/$1
	shift
	x86_64-w64-mingw32-gcc -O2 -s -shared -nostdlib -ffreestanding -mno-stack-arg-probe \
		-Wl,--entry=start,--no-insert-timestamp,--export-all-symbols -o "$output" dll.c "$@" -lkernel32
	chmod -x "$output"
}
dll hosted.dll -DVERSION=6 -DHOSTED -Dgetpid=GetCurrentProcessId kernels.c
dll imports.dll -DVERSION=6 -DIMPORTS kernels.c
dll tenfold.dll -DFACTOR=10 plugin.c
