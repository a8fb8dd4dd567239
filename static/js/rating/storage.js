// Wraps localStorage. A browser may block it in a cross-site frame, and then nothing persists after the page closes.

function accessStorage(action, fallback) {
  try {
    return action(localStorage);
  } catch {
    return fallback;
  }
}

export const saveItem = (key, value) => accessStorage((storage) => storage.setItem(key, JSON.stringify(value)));
export const loadItem = (key) => accessStorage((storage) => JSON.parse(storage.getItem(key)), null);
export const removeItem = (key) => accessStorage((storage) => storage.removeItem(key));
export const listKeys = (prefix) =>
  accessStorage((storage) => Object.keys(storage).filter((key) => key.startsWith(prefix)), []);

// Empty unless the study has an open link.
const resumeKey = document.body.dataset.resumeKey;

export function saveRaterUrl() {
  if (resumeKey) saveItem(`rater:${resumeKey}`, location.pathname);
}

/** Returns the enrolment key that all tabs share, so that pressing Start in two tabs creates one rater. */
export function shareEnrolmentKey(defaultKey) {
  if (!resumeKey) return defaultKey;
  const enrolmentKey = loadItem(`ticket:${resumeKey}`) ?? defaultKey;
  saveItem(`ticket:${resumeKey}`, enrolmentKey);
  return enrolmentKey;
}

/** Offers to resume as this browser's last rater. Resolves if there is none, or if the visitor is someone else. */
export function offerToResume() {
  const raterUrl = resumeKey && loadItem(`rater:${resumeKey}`);
  if (!raterUrl) return Promise.resolve();
  const [prompt, content] = ["resume-prompt", "content"].map((id) => document.getElementById(id));
  document.getElementById("resume-link").href = raterUrl;
  [prompt.hidden, content.hidden] = [false, true];
  return new Promise((resolve) => {
    document.getElementById("new-rater").onclick = () => {
      removeItem(`ticket:${resumeKey}`);
      [prompt.hidden, content.hidden] = [true, false];
      resolve();
    };
  });
}

// A page restored from the back/forward cache would show trials that have since been answered.
addEventListener("pageshow", (event) => event.persisted && location.reload());
