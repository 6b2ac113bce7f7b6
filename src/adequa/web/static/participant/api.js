import { createButton } from "./dom.js";
import { clearNotice, showNotice } from "./feedback.js";
import { t } from "./strings.js";

const TIMEOUT_MS = 20_000;
const MAX_TIMEOUT_MS = 120_000;
const SLOW_MS = 5000;
const MAX_BACKOFF_MS = 30_000;

/** The study's URL path, which is the prefix of its API. */
export const BASE_PATH = location.pathname.replace(/\/$/, "");

/** An error response from the API that a retry cannot fix. */
export class ApiError extends Error {
  constructor(status, { error, reason }) {
    super(error);
    Object.assign(this, { status, error, reason });
  }
}

/** Resolve after `milliseconds`, or when `signal` aborts. */
export const sleep = (milliseconds, signal) =>
  new Promise((resolve) => {
    setTimeout(resolve, milliseconds);
    signal?.addEventListener("abort", resolve);
  });

export const generateId = () => [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

// The earliest time for a retry, from the last Retry-After header.
let retryAfterTime = 0;

// The server rejects an answer that contains a lone surrogate, such as half an emoji.
const replaceLoneSurrogates = (_, value) => (typeof value === "string" ? value.replace(/\p{Surrogate}/gu, "\ufffd") : value);

// Safari 15 has no AbortSignal.timeout.
function createTimeoutSignal() {
  const controller = new AbortController();
  setTimeout(() => controller.abort(), TIMEOUT_MS);
  return controller.signal;
}

/**
 * Send one request, as a POST if there is a `body`. Resolves to null on a retryable failure, and throws ApiError on
 * any other.
 */
export async function requestOnce(path, body, signal = createTimeoutSignal()) {
  const postOptions = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body, replaceLoneSurrogates),
  };
  const response = await fetch(path.startsWith("/") ? path : `${BASE_PATH}/${path}`, { ...postOptions, cache: "no-store", signal }).catch(() => null);
  if (response?.status === 429) retryAfterTime = Date.now() + 1000 * (Number(response.headers.get("Retry-After")) || 0);
  if (!response || response.status >= 500 || [408, 429].includes(response.status)) return null;
  // A captive portal's page or a truncated body is not valid JSON, and is retried whatever its status.
  const reply = await response.json().catch(() => null);
  if (response.ok) return reply;
  if (reply?.error) throw new ApiError(response.status, reply);
  return null;
}

/**
 * Retry with backoff until the server responds, and show a notice meanwhile. The retry button or an `online` event
 * retries at once.
 */
export async function requestWithRetry(path, body) {
  let controller, noticeKey;
  const retryNow = () => controller.abort();
  const showNetworkNotice = (key) => key !== noticeKey && showNotice("warning", t((noticeKey = key)), createButton(t("network.retry"), retryNow, "small"));
  const slowTimer = setTimeout(() => noticeKey || showNetworkNotice("network.slow"), SLOW_MS);
  addEventListener("online", retryNow);
  try {
    for (let failureCount = 0; ; failureCount++) {
      controller = new AbortController();
      // The timeout grows with each attempt, so that a large task can load over a slow connection.
      const timer = setTimeout(retryNow, Math.min(TIMEOUT_MS * (failureCount + 1), MAX_TIMEOUT_MS));
      const reply = await requestOnce(path, body, controller.signal).finally(() => clearTimeout(timer));
      if (reply) return reply;
      if (controller.signal.aborted) continue;
      const retryAfterMs = Math.max(retryAfterTime - Date.now(), 0);
      showNetworkNotice(retryAfterMs ? "network.busy" : "network.retrying");
      // Jitter keeps all clients from retrying at once after a server restart.
      await sleep(retryAfterMs + Math.min(1000 * 2 ** failureCount, MAX_BACKOFF_MS) * (0.75 + Math.random() / 2), controller.signal);
    }
  } finally {
    clearTimeout(slowTimer);
    removeEventListener("online", retryNow);
    if (noticeKey) clearNotice();
  }
}
