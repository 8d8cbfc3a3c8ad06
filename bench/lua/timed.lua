-- Repeats one request for wrk's whole duration. With no per-request hook, wrk takes little CPU from the server.
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"

function init(args)
  wrk.body = args[1]
end

function done(summary, latency)
  local e = summary.errors
  print(string.format('{"answers": %d, "seconds": %f, "errors": %d, "median_us": %d}',
    summary.requests, summary.duration / 1e6, e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(50)))
end
