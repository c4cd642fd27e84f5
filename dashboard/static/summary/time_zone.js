// Offers the browser's own time zone, until the user has chosen one.
document.getElementById("daily-zone").value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
