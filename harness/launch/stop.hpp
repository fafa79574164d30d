#pragma once

/// One flag that ends all runs early. Every wait in this folder looks at it at least ten times a second.
namespace gradgate {

/// Makes SIGINT, SIGTERM and SIGHUP request a stop. Under a debugger, Ctrl-C is left to that.
void stop_on_signals(bool debugging);

void request_stop();
bool stop_requested();

/// Whether it was a signal that requested the stop.
bool interrupted();

}  // namespace gradgate
