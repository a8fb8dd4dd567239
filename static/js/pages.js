export const parsePage = (html) => new DOMParser().parseFromString(html, "text/html");

export const slugify = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").match(/\w+/g)?.join("-").slice(0, 50) ?? "";

/** Returns null if the request fails or is redirected, for example to the sign-in form. */
export async function fetchPage(url, options) {
  try {
    const response = await fetch(url, options);
    return response.ok && !response.redirected ? parsePage(await response.text()) : null;
  } catch {
    return null;
  }
}
