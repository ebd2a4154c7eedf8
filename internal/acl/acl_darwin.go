package acl

import "os"

// At is false.
func At(string) bool { return false }

// On is false.
func On(*os.File) bool { return false }

// Denies is false.
func Denies(string) bool { return false }

// Copy does nothing.
func Copy(*os.File, string) error { return nil }
