package clusterpb

import "time"

// AwaitChangeTime is the longest that a leader waits before it answers an AwaitChangeRequest.
const AwaitChangeTime = time.Second
