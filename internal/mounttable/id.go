package mounttable

// An ID tells one mount from another. Device numbers are reused at once, and so is the serial
// before Linux 6.8.
type ID struct{ Device, Serial uint64 }

// DeviceOf returns the device that holds path.
func DeviceOf(path string) (uint64, error) {
	id, err := IDAt(path)
	return id.Device, err
}
