package fusefs

// claimPoint does nothing: macOS has no names that end with their process.
func claimPoint(string) (release func()) { return func() {} }
