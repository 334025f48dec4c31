package app

import "time"

// Now is the clock of a process's parts. The fault drills replace it before one starts; no setting can.
var Now = time.Now
