package gate

import "time"

type pause struct{ until time.Time }
