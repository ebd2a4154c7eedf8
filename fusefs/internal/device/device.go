// Package device takes a mount's requests from the kernel and sends the replies. go-fuse mounts
// and speaks the protocol. On Linux, this package replaces its loop, for three things that it lacks:
// polling for a moment after a reply, splicing replies from memory, and letting go of a caller
// whose request is stuck.
package device

import "os"

// pipeBytes is the size of the largest pipe that any user may have, and the kernel's usual limit on a request.
const pipeBytes = 1 << 20

// MaxRead is the largest read whose reply fits a pipe, with a page for its header and one for misalignment.
var MaxRead = pipeBytes - 2*os.Getpagesize()
