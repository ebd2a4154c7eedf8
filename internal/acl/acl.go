// Package acl finds and copies the POSIX access control lists of Linux, which are extended attributes.
// On a file that has one, the group's bits of the mode are only an upper bound for the list's entries.
//
// The lists of macOS cannot be reached without cgo, so there no file has one.
package acl
