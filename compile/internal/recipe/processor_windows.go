package recipe

import "golang.org/x/sys/windows/registry"

// processorModel is like "AuthenticAMD AMD64 Family 25 Model 1 Stepping 1".
func processorModel() string {
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, `HARDWARE\DESCRIPTION\System\CentralProcessor\0`, registry.QUERY_VALUE)
	if err != nil {
		return ""
	}
	defer key.Close()
	vendor, _, _ := key.GetStringValue("VendorIdentifier")
	model, _, _ := key.GetStringValue("Identifier")
	return vendor + " " + model
}
