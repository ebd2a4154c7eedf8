package cache

// New returns a cache of at most capacity entries, with a budget of its own.
func New(capacity, entryBytes int) *Cache { return &Cache{capacity: capacity, entryBytes: entryBytes} }
