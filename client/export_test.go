package client

// ConflictBackoff lets a test use up all its tries without waiting.
var ConflictBackoff = &conflictBackoff
