// bcryptprimitives.dll for Wine 8, which every Go program loads as it starts. It fills two gaps between Go and that Wine.
#include <windows.h>
#include <ntsecapi.h>
#include <winternl.h>

// Go takes its random numbers from here.
__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *data, SIZE_T size) { return RtlGenRandom(data, (ULONG)size); }

typedef NTSTATUS(WINAPI *SetInformation)(HANDLE, IO_STATUS_BLOCK *, void *, ULONG, FILE_INFORMATION_CLASS);
static SetInformation wines_own;

// Go's os.RemoveAll tries a newer way to delete, and falls back only if it is refused as an older Windows refuses it.
static NTSTATUS WINAPI set_information(HANDLE file, IO_STATUS_BLOCK *io, void *data, ULONG size, FILE_INFORMATION_CLASS kind) {
  const NTSTATUS not_implemented = (NTSTATUS)0xC0000002, invalid_class = (NTSTATUS)0xC0000003;
  NTSTATUS status = wines_own(file, io, data, size, kind);
  return status == not_implemented ? invalid_class : status;
}

// replace_export makes those who look a function up in ntdll.dll from now on find another, which lies just above that.
static void *replace_export(const char *name, void *replacement) {
  BYTE *base = (BYTE *)GetModuleHandleA("ntdll.dll");
  BYTE *original = (BYTE *)GetProcAddress((HMODULE)base, name);
  IMAGE_NT_HEADERS *headers = (IMAGE_NT_HEADERS *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
  DWORD directory = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_EXPORT].VirtualAddress;
  IMAGE_EXPORT_DIRECTORY *exports = (IMAGE_EXPORT_DIRECTORY *)(base + directory);
  DWORD *offsets = (DWORD *)(base + exports->AddressOfFunctions);
  ULONG_PTR offset = (BYTE *)replacement - base;
  for (DWORD i = 0; i < exports->NumberOfFunctions && offset <= MAXDWORD; i++) {
    DWORD protection;
    if (base + offsets[i] == original && VirtualProtect(&offsets[i], sizeof(DWORD), PAGE_READWRITE, &protection)) {
      offsets[i] = (DWORD)offset;
      VirtualProtect(&offsets[i], sizeof(DWORD), protection, &protection);
    }
  }
  return original;
}

BOOL WINAPI start(HINSTANCE library, DWORD reason, void *reserved) {
  if (reason == DLL_PROCESS_ATTACH) wines_own = (SetInformation)replace_export("NtSetInformationFile", (void *)set_information);
  return TRUE;
}
